"""The sandbox's keys, users and kubeconfigs, made afresh for each run."""

import ipaddress
import json
import secrets
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from quotagate.sandbox.processes import LOOPBACK

ADMIN = "admin"
QUOTAGATE = "quotagate"
KUBELET = "system:node:sandbox"
# These two have only their stock roles, so admission sees the same callers as in production.
SCHEDULER = "system:kube-scheduler"
CONTROLLER_MANAGER = "system:kube-controller-manager"
_GROUPS = {
    ADMIN: "system:masters",
    QUOTAGATE: "system:masters",
    KUBELET: "system:masters,system:nodes",
    SCHEDULER: "sandbox",
    CONTROLLER_MANAGER: "sandbox",
}


class Access:
    def __init__(self, directory: Path, server: str, other_addresses: Sequence[str] = ()) -> None:
        self.certificate = directory / "server.crt"
        self.key = directory / "server.key"
        self.signing_key = directory / "service-accounts.key"
        self.token_file = directory / "tokens.csv"
        self.tokens = {user: secrets.token_hex(24) for user in _GROUPS}
        self._directory = directory
        self._server = server
        self.token_file.write_text(
            "".join(f'{self.tokens[u]},{u},{u},"{groups}"\n' for u, groups in _GROUPS.items())
        )
        _write_key(self.signing_key)
        self.certificate.write_bytes(
            _self_signed(_write_key(self.key), [LOOPBACK, *other_addresses])
        )
        self.tls = ssl.create_default_context(cafile=self.certificate)

    def write_kubeconfig(self, name: str, token: str, namespace: str = "default") -> Path:
        cluster = {"server": self._server, "certificate-authority": str(self.certificate)}
        context = {"cluster": "sandbox", "user": name, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        path = self._directory / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path


def _write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    return key


def _self_signed(key: ec.EllipticCurvePrivateKey, addresses: Sequence[str]) -> bytes:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "quotagate-sandbox")])
    now = datetime.now(UTC)
    names = [x509.IPAddress(ipaddress.ip_address(each)) for each in addresses]
    return (
        x509.CertificateBuilder(
            issuer_name=name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=365),
        )
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
