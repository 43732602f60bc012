"""Where the reports are served."""

from collections.abc import Callable

from aiohttp import web

from quotagate.service.informers.live_state import LiveState
from quotagate.service.reports import adoption
from quotagate.service.reports.debug import DebugRoutes, json_reply

_QUOTAS = "/apis/v1/plugins/ElasticQuota/quotas"


def report_routes(state: LiveState, leads: Callable[[], bool]) -> list[web.RouteDef]:
    async def adoption_report(_: web.Request) -> web.Response:
        if not state.current:
            return json_reply({"message": "the cluster has not been read yet"}, 503)
        return json_reply(await adoption.report(state))

    debug = DebugRoutes(state, leads)
    return [
        web.get(_QUOTAS, debug.quotas),
        web.get(_QUOTAS + "/{name}", debug.quota),
        web.get("/elasticQuota", debug.topology),
        web.get("/adoption", adoption_report),
    ]
