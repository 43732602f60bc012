"""The AdmissionReview as it comes and goes."""

from typing import Generic, NamedTuple, TypeVar

import msgspec

from quotagate.kube.objects import Json

T = TypeVar("T")


class Call(NamedTuple):
    path: str
    body: bytes
    # Whether another replica passed it on.
    forwarded: bool = False
    # Whether the caller is known to be the API server. Nobody else may leave a trace.
    genuine: bool = True


class User(msgspec.Struct, frozen=True, gc=False):
    username: str = ""


class Request(msgspec.Struct, Generic[T], rename="camel", gc=False):
    uid: str
    operation: str
    object: T | None = None
    old_object: T | None = None
    name: str = ""
    namespace: str = ""
    user_info: User = User()
    dry_run: bool = False


class Review(msgspec.Struct, Generic[T], gc=False):
    request: Request[T]


class Verdict(NamedTuple):
    # One word, for the latency metric.
    outcome: str
    patch: list[Json] | None = None
    refusal: str | None = None
    warnings: tuple[str, ...] = ()


PASSED = Verdict("passed")


def refuse(message: str) -> Verdict:
    return Verdict("refused", refusal=message)


class _Response(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    uid: str
    allowed: bool
    patch: bytes | None = None
    patch_type: str | None = None
    status: Json | None = None
    warnings: tuple[str, ...] = ()


class _Reply(msgspec.Struct, rename="camel", gc=False):
    response: _Response
    api_version: str = "admission.k8s.io/v1"
    kind: str = "AdmissionReview"


_encode = msgspec.json.Encoder().encode
_decode_reply = msgspec.json.Decoder(_Reply).decode


def encode_reply(uid: str, verdict: Verdict) -> bytes:
    response = _Response(uid, verdict.refusal is None, warnings=verdict.warnings)
    if verdict.refusal is not None:
        response.status = {"code": 403, "reason": "Forbidden", "message": verdict.refusal}
    elif verdict.patch:
        response.patch, response.patch_type = _encode(verdict.patch), "JSONPatch"
    return _encode(_Reply(response))


def decode_reply(reply: bytes) -> Verdict:
    """The verdict of another replica."""
    response = _decode_reply(reply).response
    patch = msgspec.json.decode(response.patch) if response.patch else None
    refusal = None if response.allowed else (response.status or {}).get("message", "")
    return Verdict("forwarded", patch, refusal, response.warnings)


def pointer(*keys: str) -> str:
    """A JSON Patch path."""
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
