"""Pages of quotas, and one quota in full. A request costs its page, plus one paced walk."""

from collections.abc import Mapping
from heapq import nlargest

from quotagate.api.pools.profile import ROOT_MAX
from quotagate.common.quantities import parse_quantity
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import NOTHING, Amounts
from quotagate.engine.model.objects import DEFAULT_QUOTA, SYSTEM_QUOTA, QuotaSpec
from quotagate.kube.objects import Json
from quotagate.policies.summary import as_data
from quotagate.service import clock
from quotagate.service.controllers.usage.readings import path_of
from quotagate.service.dashboard.overview import flavors_last
from quotagate.service.dashboard.paging import page_of
from quotagate.service.dashboard.waiting import waiting_counts
from quotagate.service.informers.live_state import ClusterView
from quotagate.service.reports.loans import Loans
from quotagate.service.tasks import Pacer
from quotagate.status.to_come import totals_to_come

_OUTSIDE = (DEFAULT_QUOTA, SYSTEM_QUOTA)
_MOST_PARTNERS = 5


class Tree:
    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._loans = Loans(view.books)

    async def page(self, parent: str, search: str, offset: int) -> Json:
        """The children of `parent`, or the top level, or all whose names contain `search`."""
        self._loans.forget_old()
        waiting, engine = await self._waiting_below(), self._view.books.engine
        if search:
            names = [name for name in self._view.quota_names() if search in name.lower()]
            names.sort(key=lambda name: (_distance(name.lower(), search), name))
        elif parent:
            names = engine.children(parent) if parent in engine.quotas else []
        else:
            names = engine.children(None) + await self._unattached()
        shown, page = page_of(names, offset)
        to_come = totals_to_come(engine)
        rows = [await self._row(name, waiting, to_come) for name in shown]
        return page | {"rows": list(filter(None, rows))}

    async def details(self, name: str) -> Json | None:
        """Its row, and for each resource the siblings on the other side of its loan."""
        self._loans.forget_old()
        waiting = await self._waiting_below()
        row = await self._row(name, waiting, totals_to_come(self._view.books.engine))
        if row is None:
            return None
        family = await self._loans.family((*row["path"], name))
        for each in row["resources"]:
            others = family.borrowed if each["lends"] else family.lent if each["borrows"] else {}
            parts = ((amounts.get(each["name"], 0), sibling) for sibling, amounts in others.items())
            each["partners"] = [(s, n) for n, s in nlargest(_MOST_PARTNERS, parts) if n]
        return row

    async def _row(
        self, name: str, waiting: dict[str, int], to_come: Mapping[str, Amounts]
    ) -> Json | None:
        lent = await self._loans.lent_by(path_of(self._view.books.engine, name))
        engine = self._view.books.engine
        if name not in engine.quotas and name not in _OUTSIDE:
            return None
        ruling = self._view.terms.rulings.get(name)
        return _quota(engine, name, lent, to_come.get(name, NOTHING)) | {
            "waiting": waiting.get(name, 0),
            "policy": ruling and as_data(ruling, clock.now()),
            "problems": [each.message for each in self._view.quotas.settler.problems.get(name, ())],
        }

    async def _unattached(self) -> list[str]:
        """The broken quotas, and those outside the tree that have pods."""
        engine, pacer = self._view.books.engine, Pacer()
        unseen, stack = engine.quotas.keys() - _OUTSIDE, engine.children(None)
        while stack:
            if (name := stack.pop()) in unseen and name in engine.quotas:
                stack += engine.children(name)
            unseen.discard(name)
            await pacer.breathe()
        return [*sorted(unseen), *filter(engine.has_pods, _OUTSIDE)]

    async def _waiting_below(self) -> dict[str, int]:
        totals, pacer = dict[str, int](), Pacer()
        for name, count in (await waiting_counts(self._view)).items():
            for level in path_of(self._view.books.engine, name):
                totals[level] = totals.get(level, 0) + count
            await pacer.breathe()
        return totals


def _distance(name: str, search: str) -> int:
    return 0 if name == search else 1 if name.startswith(search) else 2


def _quota(engine: Engine, name: str, lent: Amounts, to_come: Amounts) -> Json:
    figures = engine.figures(name)
    spec, outside = figures.spec, name in _OUTSIDE
    mins = {**spec.min, **engine.terms(name).min}
    return {
        "name": name,
        "namespace": spec.namespace,
        "path": path_of(engine, name)[:-1],
        "children": len(engine.children(name)),
        "outside": outside,
        "may_lend": spec.lend,
        "fault": spec.fault,
        "resources": [
            {
                "name": resource,
                "min": mins.get(resource, 0),
                "max": _real_max(spec, resource),
                "runtime": figures.runtime.get(resource),
                "request": figures.request.get(resource, 0),
                "used": used,
                "borrows": 0 if outside else max(used - mins.get(resource, 0), 0),
                "lends": lent.get(resource, 0),
                "to_come": to_come.get(resource, 0),
                "capacity": engine.capacity(spec.tree).get(resource, 0),
            }
            for resource, used in sorted(figures.used.items(), key=lambda e: flavors_last(e[0]))
            # Every quota has an account of every flavor.
            if resource in spec.max or mins.get(resource) or used or figures.request.get(resource)
        ],
    }


def _real_max(spec: QuotaSpec, resource: str) -> int | None:
    """A pool's root has a huge max that stands for none."""
    most = spec.max.get(resource)
    return most if most is not None and most < parse_quantity(ROOT_MAX, resource) else None
