"""Checking a set of changes to quotas as the webhook would check them, one by one."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from quotagate.api import keys
from quotagate.api.annotations import parse_object
from quotagate.api.objects import Json, Metadata, typed
from quotagate.api.quotas.defaults import with_defaults
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import Problem, Quota
from quotagate.api.quotas.rules import Census, cycle_problem
from quotagate.common.errors import InputError
from quotagate.files.sources import Source
from quotagate.state.cluster import ClusterState
from quotagate.state.files.findings import Finding


class Review:
    """A tree, and the changes made to it. A refused change is made too, to be blamed only once."""

    def __init__(self, state: ClusterState, census: Census, unsized: Collection[str]) -> None:
        """`unsized` are the roots of pools whose size is unknown, for want of nodes."""
        self._reader, self._rules = state.reader, state.rules
        self._census, self._unsized = census, unsized
        self.index = QuotaIndex()
        for quota in state.quotas.index:
            self.index.put(quota)
        # Whether some change passes only after one that comes later, parents first.
        self.order_matters = False

    def adopt(self, quotas: Sequence[Source]) -> None:
        """Takes them in unchecked."""
        for source in _parents_first(quotas)[0]:
            if self.index.get(source.name) is None:
                self.index.put(self._as_created(source))

    def change(self, quotas: Sequence[Source], deletions: Iterable[str]) -> list[Finding]:
        ordered, cycles = _parents_first(quotas)
        findings = []
        for cycle in cycles:
            if not any(self.index.get(source.name) for source in cycle):
                findings.append(Finding(cycle_problem([s.name for s in cycle]), cycle[0].origin))
                self.adopt(cycle)
        pending: list[Source | str] = [*ordered, *dict.fromkeys(deletions)]
        refused = [change for change in pending if self._try(change)]
        while len(refused) < len(pending):
            pending, refused = refused, [change for change in refused if self._try(change)]
            self.order_matters |= len(refused) < len(pending)
        for change in refused:
            origin = change.origin if isinstance(change, Source) else None
            findings += [Finding(problem, origin) for problem in self._try(change, force=True)]
            if findings and findings[-1].problem.rule == "too-many-quotas":
                break
        return findings

    def _try(self, change: Source | str, force: bool = False) -> list[Problem]:
        if isinstance(change, str):
            problems = self._rules.delete(change, self.index, self._census)
            if not problems:
                self.index.remove(change)
            return problems
        old = self.index.get(change.name)
        if old is None or old.spec.namespace != change.namespace:
            quota = self._as_created(change)
            problems = self._rules.create(quota, self.index)
            force = force and old is None
        elif change.name in self._unsized:
            return []
        else:
            quota = self._as_updated(change, old)
            problems = self._rules.update(quota, self.index, self._census)
        if quota.spec.parent in self._unsized:
            problems = [each for each in problems if each.rule != "siblings-min-above-parent"]
        if force or not problems:
            self.index.put(quota)
        return problems

    def _as_created(self, source: Source) -> Quota:
        """One that was saved from a cluster has had its defaults."""
        if "uid" in source.metadata:
            return self._reader.quota(source.manifest)
        return self._reader.quota(with_defaults(source.manifest, self.index.get))

    def _as_updated(self, source: Source, old: Quota) -> Quota:
        """`kubectl apply` keeps what it did not write itself. Any other update replaces it all."""
        last = _last_applied(old)
        if last is None:
            return self._reader.quota(with_defaults(source.manifest, self.index.get, old))
        given = source.metadata
        labels = {k: v for k, v in old.labels.items() if k not in last.labels}
        annotations = {k: v for k, v in old.annotations.items() if k not in last.annotations}
        merged = source.with_metadata(
            labels=labels | given.get("labels", {}),
            annotations=annotations | given.get("annotations", {}),
        )
        quota = self._reader.quota(with_defaults(merged.manifest, self.index.get, old))
        return quota._replace(used=quota.used or old.used)


def _last_applied(quota: Quota) -> Metadata | None:
    with suppress(InputError):
        manifest: Json = parse_object(quota.annotations.get(keys.LAST_APPLIED, ""), "")
        return typed(manifest.get("metadata"), Metadata)
    return None


def _parents_first(sources: Sequence[Source]) -> tuple[list[Source], list[list[Source]]]:
    """The quotas in their order, but each after its parent; and the cycles among them."""
    first = {source.name: at for at, source in reversed(list(enumerate(sources)))}
    placed: dict[int, None] = {}
    cycles = []
    for start in range(len(sources)):
        line: dict[int, None] = {}
        at: int | None = start
        while at is not None and at not in placed and at not in line:
            line[at] = None
            at = first.get(sources[at].metadata.get("labels", {}).get(keys.PARENT))
        if at in line:
            members = list(line)
            cycles.append([sources[member] for member in members[members.index(at) :]])
        placed |= dict.fromkeys(reversed(line))
    return [sources[at] for at in placed], cycles
