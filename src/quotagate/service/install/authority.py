"""Certificate authorities of our own, and the rule by which one follows another.

A successor is made when a third of the lifetime is left and first signs when a sixth is, so the
API server has long trusted it by then. Replicas need agree on nothing but the list.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CLOCK_SKEW = timedelta(hours=1)
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    key_cert_sign=True,
    crl_sign=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    encipher_only=False,
    decipher_only=False,
)


class KeyPair(NamedTuple):
    """In PEM."""

    certificate: bytes
    key: bytes

    @property
    def expires(self) -> float:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc.timestamp()


@dataclass(frozen=True)
class Authority:
    pem: KeyPair

    @classmethod
    def generate(cls, expires: float) -> "Authority":
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"quotagate-ca-{x509.random_serial_number():x}"[:32])
        certificate = (
            _builder(name, name, key, expires)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .sign(key, hashes.SHA256())
        )
        return cls(_pem(certificate, key))

    def load(self) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
        """Raises ValueError unless this is a certificate with its own key."""
        certificate = x509.load_pem_x509_certificate(self.pem.certificate)
        key = serialization.load_pem_private_key(self.pem.key, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("the key is not an elliptic-curve key")
        if key.public_key() != certificate.public_key():
            raise ValueError("the key does not belong to the certificate")
        return certificate, key

    def issue(self, host: str) -> KeyPair:
        """A serving certificate that lasts as long as the authority."""
        own, own_key = self.load()
        key = ec.generate_private_key(ec.SECP256R1())
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(own_key.public_key())
        certificate = (
            _builder(_name("quotagate"), own.subject, key, self.pem.expires)
            .add_extension(x509.SubjectAlternativeName([_general_name(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
            .add_extension(signer, critical=False)
            .sign(own_key, hashes.SHA256())
        )
        return _pem(certificate, key)


def renewed(authorities: Sequence[Authority], lifetime: float, now: float) -> list[Authority]:
    """Oldest first, without those that have expired, and with a successor if one is due."""
    valid = sorted(
        {each for each in authorities if each.pem.expires > now},
        key=lambda each: (each.pem.expires, each.pem),
    )
    if not valid or valid[-1].pem.expires - now < lifetime / 3:
        valid.append(Authority.generate(now + lifetime))
    return valid


def signer(authorities: Sequence[Authority], lifetime: float, now: float) -> Authority:
    return next(each for each in authorities if each.pem.expires - now > lifetime / 6)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, expires: float
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.now(UTC) - _CLOCK_SKEW,
        not_valid_after=datetime.fromtimestamp(expires, UTC),
    )


def _pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> KeyPair:
    pem = serialization.Encoding.PEM
    return KeyPair(
        certificate.public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
