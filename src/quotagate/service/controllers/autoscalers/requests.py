"""Keeps one ProvisioningRequest for each gang that waits for nodes, and none besides."""

import asyncio
import logging

from quotagate.api.autoscalers.provisioning import (
    Reply,
    name_of,
    request_manifest,
    template_manifest,
)
from quotagate.engine.model.autoscaling import Answer, NodeRequest
from quotagate.kube.errors import KubeError, tolerating
from quotagate.kube.resources import POD_TEMPLATES, PODS, PROVISIONING_REQUESTS
from quotagate.service import clock
from quotagate.service.controllers.term import Term
from quotagate.service.install.autoscalers import remove_requests
from quotagate.service.tasks import persist, wait_until

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 0.25
_FOR_GOOD = (400, 403, 404, 422)


async def keep_provisioning_requests(term: Term) -> None:
    informer = term.state.autoscaler_informers.by_resource[PROVISIONING_REQUESTS]
    while not (informer.served and informer.current):  # noqa: ASYNC110
        await asyncio.sleep(1)
    await _Requests(term).run()


class _Requests:
    def __init__(self, term: Term) -> None:
        self._client, self._state = term.client, term.state
        self._replies = term.state.autoscaler_informers.requests.replies
        # By `namespace/name`: how many PodTemplates each has.
        self._made: dict[str, int] = {}

    async def run(self) -> None:
        # The last leader's requests stand, if this one comes to want the same.
        await wait_until(self._has_decided)
        await persist(
            "remove old ProvisioningRequests", lambda: remove_requests(self._client, self._wanted())
        )
        while True:
            await wait_until(lambda: self._state.current)
            wanted = self._wanted()
            for key in self._made.keys() - wanted.keys():
                await self._delete(key)
            for key, request in wanted.items():
                reply = (
                    self._replies.get(key)
                    if key in self._made
                    else await self._create(key, request)
                )
                if reply and request in self._state.engine.node_requests():
                    self._state.engine.answer_node_request(request.gang, *reply, clock.now())
                    self._state.stir()
            await asyncio.sleep(_PERIOD_SECONDS)

    def _has_decided(self) -> bool:
        due = self._state.engine.next_decision
        return self._state.current and (due is None or due > clock.now())

    def _wanted(self) -> dict[str, NodeRequest]:
        requests = self._state.engine.node_requests()
        return {f"{each.pod_sets[0].like.namespace}/{name_of(each)}": each for each in requests}

    async def _create(self, key: str, request: NodeRequest) -> Reply | None:
        """The templates first: the autoscaler fails a request whose template is missing."""
        names = [f"{name_of(request)}-{number}" for number in range(len(request.pod_sets))]
        pool = self._state.profiles.selector_of(request.quota)
        try:
            for name, wanted in zip(names, request.pod_sets, strict=True):
                pod = await self._client.get(PODS, wanted.like.name, wanted.like.namespace)
                with tolerating(409):
                    await self._client.create(
                        POD_TEMPLATES, template_manifest(name, request, wanted, pod, pool)
                    )
            with tolerating(409):
                await self._client.create(PROVISIONING_REQUESTS, request_manifest(request, names))
        except KubeError as error:
            if error.status not in _FOR_GOOD:
                return None
            log.warning("cannot ask for the nodes of gang %s: %s", request.gang, error)
            self._made[key] = len(names)
            return Reply(Answer.UNHEARD)
        self._made[key] = len(names)
        return None

    async def _delete(self, key: str) -> None:
        namespace, _, name = key.partition("/")
        try:
            await self._client.delete(PROVISIONING_REQUESTS, name, namespace)
            for number in range(self._made[key]):
                await self._client.delete(POD_TEMPLATES, f"{name}-{number}", namespace)
        except KubeError as error:
            if error.status not in _FOR_GOOD:
                return
            log.warning("cannot delete ProvisioningRequest %s: %s", key, error)
        del self._made[key]
