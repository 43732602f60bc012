"""Where the reports are served."""

from collections.abc import Callable

from aiohttp import web

from quotagate.manifests.rules import Rules
from quotagate.service.reports import adoption
from quotagate.service.reports.debug import DebugRoutes, json_reply, wants_pods
from quotagate.service.view.cluster import ClusterView

_QUOTAS = "/apis/v1/plugins/ElasticQuota/quotas"
_ADOPTION = "/adoption"


def report_routes(view: ClusterView, rules: Rules, leads: Callable[[], bool]) -> list[web.RouteDef]:
    async def adoption_report(_: web.Request) -> web.Response:
        if not view.current:
            return json_reply({"message": "the cluster has not been read yet"}, 503)
        return json_reply(await adoption.report(view, rules))

    debug = DebugRoutes(view, leads)
    return [
        web.get(_QUOTAS, debug.quotas),
        web.get(_QUOTAS + "/{name}", debug.quota),
        web.get("/elasticQuota", debug.topology),
        web.get(_ADOPTION, adoption_report),
    ]


def names_pods(request: web.Request) -> bool:
    """Whether the answer to a request for one of these routes would give pods' names."""
    return request.path == _ADOPTION or (request.path.startswith(_QUOTAS) and wants_pods(request))
