"""Where the reports are served."""

from collections.abc import Callable

from aiohttp import web

from quotagate.api.quotas.rules import Rules
from quotagate.service.informers.live_state import ClusterView
from quotagate.service.reports import adoption
from quotagate.service.reports.debug import DebugRoutes, json_reply

_QUOTAS = "/apis/v1/plugins/ElasticQuota/quotas"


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
        web.get("/adoption", adoption_report),
    ]
