"""The webhook's certificate: from a Secret that replicas share, or from mounted files."""

import asyncio
import logging
import ssl
import tempfile
from base64 import b64decode, b64encode
from pathlib import Path
from typing import NamedTuple

from quotagate.api.own_objects import AUTHORITY_SECRET, WEBHOOK_CONFIGURATION, own_metadata
from quotagate.common.listeners import Listeners
from quotagate.kube.client import Client
from quotagate.kube.conflicts import create_if_absent, unless_conflict
from quotagate.kube.errors import ConfigError, KubeError
from quotagate.kube.objects import Json
from quotagate.kube.resources import MUTATING_WEBHOOKS, SECRETS
from quotagate.service import clock
from quotagate.service.install.authority import Authority, KeyPair, renewed, signer

log = logging.getLogger(__name__)


class Material(NamedTuple):
    serving: KeyPair
    # In PEM: the authority behind `serving`, and all that the API server must trust.
    authority: bytes
    bundle: bytes


class SharedSecret:
    """The Secret holds authorities. Each replica signs its own certificate, in memory."""

    def __init__(self, client: Client, namespace: str, host: str, lifetime: float) -> None:
        self.period = min(lifetime / 30, 30)
        self._client = client
        self._namespace = namespace
        self._host = host
        self._lifetime = lifetime
        self._known: list[Authority] = []
        self._issued: dict[Authority, KeyPair] = {}

    async def load(self) -> Material:
        now = clock.now()
        while not await self._agree(now):
            log.debug("another replica wrote the certificate authority first")
        authority = signer(self._known, self._lifetime, now)
        if authority not in self._issued:
            self._issued = {authority: authority.issue(self._host)}
        bundle = b"".join(each.pem.certificate for each in self._known)
        return Material(self._issued[authority], authority.pem.certificate, bundle)

    async def _agree(self, now: float) -> bool:
        secret = await self._client.find(SECRETS, AUTHORITY_SECRET, self._namespace)
        stored = _read_authorities(secret or {})
        # What we know stays in, so a deleted Secret comes back and no connection fails.
        wanted = renewed([*stored, *self._known], self._lifetime, now)
        if wanted != stored:
            data = {"data": _secret_data(wanted)}
            if secret is None:
                metadata = own_metadata(AUTHORITY_SECRET, self._namespace)
                written = await create_if_absent(
                    self._client, SECRETS, {"metadata": metadata} | data
                )
            else:
                written = await unless_conflict(self._client.replace(SECRETS, secret | data))
            if not written:
                return False
        self._known = wanted
        return True


def _secret_data(authorities: list[Authority]) -> dict[str, str]:
    return {
        f"ca-{index}.{suffix}": b64encode(pem).decode()
        for index, authority in enumerate(authorities)
        for suffix, pem in zip(("crt", "key"), authority.pem, strict=True)
    }


def _read_authorities(secret: Json) -> list[Authority]:
    data = secret.get("data", {})
    authorities = []
    for stem in sorted(key.removesuffix(".crt") for key in data if key.endswith(".crt")):
        authority = Authority(
            KeyPair(b64decode(data[f"{stem}.crt"]), b64decode(data.get(f"{stem}.key", "")))
        )
        try:
            authority.load()
            authorities.append(authority)
        except (ValueError, TypeError) as error:
            log.warning("passing over %s.crt of the Secret %s: %s", stem, AUTHORITY_SECRET, error)
    return authorities


class MountedFiles:
    """tls.crt, tls.key and ca.crt, as cert-manager writes them."""

    period = 2.0

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._bundles: list[bytes] = []

    async def load(self) -> Material:
        try:
            certificate, key, bundle = (
                (self._directory / name).read_bytes() for name in ("tls.crt", "tls.key", "ca.crt")
            )
            serving = KeyPair(certificate, key)
            _load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), serving)
            _trusting(bundle)
        except (OSError, ValueError) as error:
            raise ConfigError(f"cannot use the certificate in {self._directory}: {error}") from None
        # Other replicas get their new files a little later, so the last authority stays trusted.
        if bundle not in self._bundles[-1:]:
            self._bundles = [*self._bundles[-1:], bundle]
        return Material(serving, bundle, b"\n".join(self._bundles))


class Certificates:
    """Keeps `server_context` current. New connections get the new certificate; old ones go on."""

    def __init__(self, source: SharedSecret | MountedFiles, client: Client) -> None:
        self.server_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.peer_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.bundle = b""
        self.expires = 0.0
        # Each is called when the bundle has changed.
        self.listeners: Listeners[[]] = Listeners()
        self._source = source
        self._client = client
        self._serving: KeyPair | None = None

    async def refresh(self) -> None:
        serving, authority, bundle = await self._source.load()
        if bundle != self.bundle:
            self.bundle, self.peer_context = bundle, _trusting(bundle)
            self.listeners.tell()
        if serving != self._serving and await self._safe_to_present(authority):
            _load_into(self.server_context, serving)
            if self._serving:
                log.info("the webhook has a new certificate")
            self._serving, self.expires = serving, serving.expires

    async def _safe_to_present(self, authority: bytes) -> bool:
        """The API server must hear of an authority, from the leader, before it meets its work."""
        if self.expires < clock.now():
            return True
        stored = await self._client.find(MUTATING_WEBHOOKS, WEBHOOK_CONFIGURATION) or {}
        configs = (webhook["clientConfig"] for webhook in stored.get("webhooks", ()))
        return all(authority in b64decode(config.get("caBundle", "")) for config in configs)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._source.period)
            try:
                await self.refresh()
            except KubeError as error:
                log.warning("keeping the present certificate: %s", error)


def _trusting(bundle: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As for the API server, an intermediate authority is anchor enough.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=bundle.decode())
    return context


def _load_into(context: ssl.SSLContext, pair: KeyPair) -> None:
    # The ssl module reads keys only from files.
    with tempfile.NamedTemporaryFile() as file:
        file.write(pair.key + b"\n" + pair.certificate)
        file.flush()
        context.load_cert_chain(file.name, password="")
