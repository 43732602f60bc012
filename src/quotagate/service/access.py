"""Who may call the plain HTTP routes. All but the probes and metrics can name pods."""

import hashlib
import time
from dataclasses import replace
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler

from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.resources import Resource

OPEN_PATHS = frozenset(("/healthz", "/readyz", "/serving", "/metrics"))
MOST_REVIEWS_A_SECOND = 10

_TOKEN_REVIEWS = Resource("authentication.k8s.io", "v1", "tokenreviews", "TokenReview", False)
_ACCESS_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "subjectaccessreviews", "SubjectAccessReview", False
)
# Not all of 127.0.0.0/8: a service mesh hands over other pods' calls from 127.0.0.6.
_THIS_HOST = ("127.0.0.1", "::1")
_REMEMBER_SECONDS = 30
_HOW = "use kubectl port-forward, or send a bearer token that may list pods in all namespaces\n"


class Doorkeeper:
    """Lets in callers on this host, and those whom Kubernetes would let list every pod."""

    def __init__(self, client: Client, *, trust_loopback: bool) -> None:
        self._client = replace(client, attempts=1, timeout=5)
        self._trust_loopback = trust_loopback
        self._allowed_until: dict[bytes, float] = {}
        self._second = self._reviews = 0

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not (request.path in OPEN_PATHS or (self._trust_loopback and _is_local(request))):
            await self._check(request.headers.get("Authorization", ""))
        return await handler(request)

    async def _check(self, authorization: str) -> None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not token or not token.isascii():
            raise _unauthorized()
        digest, now = hashlib.sha256(token.encode()).digest(), time.monotonic()
        if self._allowed_until.get(digest, 0) > now:
            return
        self._count_review(now)
        try:
            await self._review(token)
        except KubeError as error:
            raise web.HTTPServiceUnavailable(text=f"cannot check the token: {error}\n") from None
        self._allowed_until = {key: end for key, end in self._allowed_until.items() if end > now}
        self._allowed_until[digest] = now + _REMEMBER_SECONDS

    def _count_review(self, now: float) -> None:
        """Made-up tokens must not use up our share of the API server."""
        if int(now) != self._second:
            self._second, self._reviews = int(now), 0
        self._reviews += 1
        if self._reviews > MOST_REVIEWS_A_SECOND:
            text = f"at most {MOST_REVIEWS_A_SECOND} new tokens are checked a second\n"
            raise web.HTTPTooManyRequests(text=text, headers={"Retry-After": "1"})

    async def _review(self, token: str) -> None:
        who = await self._client.create(_TOKEN_REVIEWS, {"metadata": {}, "spec": {"token": token}})
        if not who["status"].get("authenticated"):
            raise _unauthorized()
        user = who["status"]["user"]
        question = {key: user[key] for key in ("uid", "groups", "extra") if key in user} | {
            "user": user["username"],
            "resourceAttributes": {"verb": "list", "resource": "pods"},
        }
        answer = await self._client.create(_ACCESS_REVIEWS, {"metadata": {}, "spec": question})
        if not answer["status"].get("allowed"):
            text = f"{user['username']} may not list pods in all namespaces\n"
            raise web.HTTPForbidden(text=text)


def _unauthorized() -> web.HTTPException:
    return web.HTTPUnauthorized(text=_HOW, headers={"WWW-Authenticate": "Bearer"})


def _is_local(request: web.Request) -> bool:
    """A web page can point a name of its own at loopback, so no name but localhost will do."""
    if request.remote not in _THIS_HOST:
        return False
    try:
        host = request.url.host or ""
        return host == "localhost" or bool(ip_address(host))
    except ValueError:
        return False
