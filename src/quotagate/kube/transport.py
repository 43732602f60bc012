"""Single HTTP exchanges with the API server, under credentials that are kept fresh."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

import aiohttp

from quotagate.kube.credentials import Credentials, CredentialSource
from quotagate.kube.errors import ConfigError, Unreachable, refusal

log = logging.getLogger(__name__)

_RELOAD_SECONDS = 60
_CONNECT_SECONDS = 5


class Transport:
    def __init__(self, source: CredentialSource, credentials: Credentials) -> None:
        self.credentials = credentials
        self._source = source
        self._reload_at = time.monotonic() + _RELOAD_SECONDS
        self._rejected = False
        self._reloading = asyncio.Lock()
        self._socks = (credentials.proxy or "").startswith("socks5://")
        self._failures: tuple[type[Exception], ...] = (aiohttp.ClientError, OSError)
        self._session = aiohttp.ClientSession(
            connector=self._socks_connector() if self._socks else aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={
                "User-Agent": "quotagate",
                "Accept": "application/json",
                "Accept-Encoding": "identity",
            },
        )

    def _socks_connector(self) -> aiohttp.TCPConnector:
        import aiohttp_socks as socks

        self._failures += (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError)
        try:
            return socks.ProxyConnector.from_url(self.credentials.proxy or "", limit=0)
        except ValueError as error:
            raise ConfigError(f"the SOCKS proxy is not socks5://HOST:PORT: {error}") from None

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        timeout: float,
        body: bytes | None = None,
        content_type: str = "application/json",
        may_send: Callable[[], bool] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, to be read within `timeout` of the request.

        `may_send` is asked last thing before the body goes, when the connection is open.
        """
        credentials = self.credentials
        headers = [("Content-Type", content_type), *credentials.impersonation]
        if credentials.authorization:
            headers.append(("Authorization", credentials.authorization))
        if body and may_send:
            headers.append(("Content-Length", str(len(body))))
        try:
            async with self._session.request(
                method,
                credentials.server + path,
                params=query,
                data=_only_if(may_send, body) if body and may_send else body,
                headers=headers,
                ssl=credentials.tls,
                server_hostname=credentials.server_name,
                proxy=None if self._socks else credentials.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_SECONDS),
            ) as response:
                if response.status >= 300:
                    self._rejected |= response.status == 401 and credentials is self.credentials
                    retry_after = response.headers.get("Retry-After", "")
                    raise refusal(response.status, await response.read(), retry_after)
                yield response
        except self._failures as error:
            route = " through the proxy" if credentials.proxy else ""
            raise Unreachable(
                f"cannot reach the cluster at {credentials.server}{route}: {_cause(error)}"
            ) from error

    async def refresh(self) -> None:
        """Load the credentials again if they were rejected or may have been rotated."""
        if not self._stale():
            return
        async with self._reloading:
            if not self._stale():
                return
            try:
                self.credentials = await self._source.load(rejected=self._rejected)
            except ConfigError as error:
                log.warning("keeping the old credentials: %s", error)
            self._rejected = False
            self._reload_at = time.monotonic() + _RELOAD_SECONDS

    def _stale(self) -> bool:
        return self._rejected or time.monotonic() >= self._reload_at


async def _only_if(may_send: Callable[[], bool], body: bytes) -> AsyncIterator[bytes]:
    if not may_send():
        raise ConnectionAbortedError("this replica no longer leads")
    yield body


def _cause(error: Exception) -> str:
    match error:
        case TimeoutError():
            return "no answer in time"
        case aiohttp.ClientConnectorCertificateError():
            return str(error.certificate_error)
        case aiohttp.ClientConnectorError(os_error=ConnectionRefusedError()):
            return "connection refused"
        case aiohttp.ClientConnectorError():
            return str(error.os_error)
        case aiohttp.ClientHttpProxyError():
            # Its own text has the proxy's URL, and so perhaps a password.
            return f"{error.status} {error.message}"
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return "that is not an HTTPS URL"
    return str(error) or type(error).__name__
