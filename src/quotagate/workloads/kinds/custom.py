"""The rows that an admin adds to the table."""

import re

import msgspec

from quotagate.api.objects import Fields, typed
from quotagate.common.errors import InputError, quoted, within
from quotagate.workloads.fields import Tree
from quotagate.workloads.kinds.table import resource
from quotagate.workloads.model import Kind, PodSet, Resume, Shape

_NAME = r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?"
_PATH = r"spec(\.[A-Za-z0-9_-]+)+"


class _Role(Fields, forbid_unknown_fields=True):
    name: str
    # A number, or the path of one.
    replicas: int | str = 1
    minimum: int | str | None = None
    template: str | None = None
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    leader: bool = False
    staged: bool = False
    # None: if the kind has `suspend`, and the role is a leader or is needed whole.
    vital: bool | None = None


class _Row(Fields, forbid_unknown_fields=True):
    api_version: str
    kind: str
    roles: tuple[_Role, ...]
    plural: str = ""
    suspend: str | None = None
    gang: bool = True

    def __call__(self, owner: Tree) -> Shape:
        def count(value: int | str, default: int) -> int:
            return value if isinstance(value, int) else owner.count(value, default)

        sets = []
        for role in self.roles:
            replicas = count(role.replicas, 1)
            is_needed = role.leader or (self.gang and role.minimum is None)
            is_vital = bool(self.suspend and is_needed) if role.vital is None else role.vital
            sets.append(
                PodSet(
                    role.name,
                    replicas,
                    owner.part(role.template) if role.template else Tree({}),
                    role.labels,
                    None if role.minimum is None else min(count(role.minimum, replicas), replicas),
                    leader={} if role.leader else None,
                    staged=role.staged,
                    vital={} if is_vital else None,
                )
            )
        return Shape(sets, self.gang)


def parse_rows(entries: object) -> tuple[Kind, ...]:
    if not isinstance(entries, list):
        raise InputError("it must be a list of {apiVersion, kind, roles, plural, suspend, gang}")
    rows: dict[str, Kind] = {}
    for number, entry in enumerate(entries, 1):
        with within(f"entry {number}"):
            row = _row(typed(entry, _Row))
            if rows.setdefault(str(row.resource), row) is not row:
                raise InputError(f"{row.resource} is given twice")
    return tuple(rows.values())


def _row(row: _Row) -> Kind:
    _require("apiVersion", row.api_version, rf"{_NAME}/{_NAME}", "example.com/v1")
    _require("kind", row.kind, r"[A-Z][A-Za-z0-9]*", "Trainer")
    _require("plural", row.plural or None, _NAME, "trainers")
    _require("suspend", row.suspend, _PATH, "spec.suspend")
    if not row.roles:
        raise InputError("roles: it needs at least one")
    for number, role in enumerate(row.roles):
        with within(f"roles[{number}]"):
            _require("template", role.template, _PATH, "spec.template")
            for field, value in (("replicas", role.replicas), ("minimum", role.minimum)):
                if isinstance(value, int) and value < 0:
                    raise InputError(f"{field}: {value} is negative")
                _require(field, value if isinstance(value, str) else None, _PATH, "spec.replicas")
            if not role.labels and role is not row.roles[-1]:
                raise InputError("labels: every role but the last needs some, to tell its pods")
            if any(role.name == other.name for other in row.roles[:number]):
                raise InputError(f"name: {quoted(role.name)} is given twice")
    # Nothing is known of its controller, so it gets the most care.
    served = resource(row.api_version, row.kind, row.plural)
    return Kind(served, row, row.suspend, resume=Resume.ONCE_PODS_ARE_GONE, is_job=False)


def _require(field: str, value: str | None, pattern: str, example: str) -> None:
    if value is not None and (len(value) > 256 or not re.fullmatch(pattern, value)):
        raise InputError(f"{field}: {quoted(value)} is not of the form {example}")
