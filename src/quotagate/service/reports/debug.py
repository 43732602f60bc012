"""Koordinator's debug routes, with its paths and fields."""

from collections.abc import Callable

import msgspec
from aiohttp import web

from quotagate.common.encoding import to_json
from quotagate.common.quantities import to_quantities
from quotagate.engine.model.amounts import NOTHING
from quotagate.engine.model.objects import FINISHED, ROOT_QUOTA
from quotagate.kube.objects import Json
from quotagate.service.http import json_reply
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.quotas import weight_of
from quotagate.service.tasks import Pacer

_QUOTAS = "/apis/v1/plugins/ElasticQuota/quotas"
_ROOT = {"name": ROOT_QUOTA, "parentName": "", "isParent": True, "allowLentResource": False}


def _wants_pods(request: web.Request) -> bool:
    return request.query.get("includePods") == "true"


class DebugRoutes:
    """Each quota is encoded as it is read, so that thousands of them never stall the webhook."""

    def __init__(self, state: LiveState, leads: Callable[[], bool]) -> None:
        self._state = state
        self._leads = leads

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(_QUOTAS, self._quotas),
            web.get(_QUOTAS + "/{name}", self._quota),
            web.get("/elasticQuota", self._topology),
        ]

    async def _quota(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if not self._leads():
            return _not_leader()
        if name == ROOT_QUOTA:
            return json_reply(_ROOT)
        if summary := await self._summary(name, _wants_pods(request), Pacer()):
            return json_reply(summary)
        return json_reply({"message": f"cannot find quota {name}"}, 404)

    async def _quotas(self, request: web.Request) -> web.Response:
        if not self._leads():
            return _not_leader()
        tree, pacer, found = request.query.get("tree"), Pacer(), {}
        for name in sorted(self._state.quota_names()):
            summary = await self._summary(name, _wants_pods(request), pacer)
            if summary and (not tree or summary["tree"] == tree):
                found[name] = msgspec.Raw(to_json(summary))
            await pacer.breathe()
        return json_reply(found)

    async def _topology(self, _: web.Request) -> web.Response:
        infos, pacer = {}, Pacer()
        children: dict[str, list[str]] = {ROOT_QUOTA: []}
        for quota in list(self._state.quotas.index):
            spec = quota.spec
            parent = "" if spec.name == ROOT_QUOTA else spec.parent or ROOT_QUOTA
            info = {
                "name": spec.name,
                "parentName": parent,
                "isParent": spec.is_parent,
                "allowLentResource": spec.lend,
                "max": to_quantities(spec.max),
                "min": to_quantities(spec.min),
            }
            infos[spec.name] = msgspec.Raw(to_json(info))
            children.setdefault(spec.name, [])
            if parent:
                children.setdefault(parent, []).append(spec.name)
            await pacer.breathe()
        hierarchy = {name: sorted(names) for name, names in children.items()}
        return json_reply({"quotaInfoMap": infos, "quotaHierarchyInfo": hierarchy})

    async def _summary(self, name: str, with_pods: bool, pacer: Pacer) -> Json | None:
        engine = self._state.engine
        if name not in engine.quotas and not self._state.quotas.get(name):
            return None
        figures = engine.figures(name)
        spec, guarantees = figures.spec, engine.policy.guarantee_usage
        amounts = {
            "max": spec.max,
            "min": spec.min,
            "autoScaleMin": figures.starting_min,
            "used": figures.used,
            "nonPreemptibleUsed": figures.non_preemptible_used,
            "request": figures.request,
            "nonPreemptibleRequest": figures.non_preemptible_request,
            "sharedWeight": weight_of(figures),
            "runtime": figures.runtime,
            "childRequest": figures.child_request,
            "allocated": figures.allocated if guarantees else NOTHING,
            "guaranteed": figures.guaranteed if guarantees else NOTHING,
            "selfUsed": figures.own_used,
            "selfNonPreemptibleUsed": figures.own_non_preemptible_used,
            "selfRequest": figures.own_request,
            "selfNonPreemptibleRequest": figures.own_non_preemptible_request,
        }
        summary: Json = {
            "name": name,
            "parentName": spec.parent or ROOT_QUOTA,
            "isParent": spec.is_parent,
            # Koordinator's cache counter. A runtime read here is never stale.
            "runtimeVersion": 0,
            "allowLentResource": spec.lend and not guarantees,
            "tree": spec.tree,
        } | {field: to_quantities(each) for field, each in amounts.items()}
        if with_pods:
            summary["podCache"] = pods = {}
            for pod in [p for p in engine.pods(name) if p.stage not in FINISHED]:
                charge = to_quantities(pod.charge)
                pods[pod.key] = {"isAssigned": engine.is_admitted(pod.uid), "resource": charge}
                await pacer.breathe()
        return summary


def _not_leader() -> web.Response:
    return json_reply({"message": "this replica is not the leader"}, 503)
