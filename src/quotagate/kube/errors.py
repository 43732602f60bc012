"""What can go wrong in talking to a cluster. Each error prints as one line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec


class KubeError(Exception):
    # What the API server answered, if it did.
    status, message = 0, ""
    causes: Sequence[str] = ()
    retry_after: float = 0

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


class ConfigError(KubeError):
    """The kubeconfig or the in-cluster credentials cannot be used."""


class Unreachable(KubeError):
    """No whole answer came. A write may or may not have happened."""


class NotLeading(KubeError):
    """A fenced client did not send a write, because this replica does not lead."""


class _Cause(msgspec.Struct):
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class Status(msgspec.Struct):
    """The body of a refusal."""

    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details | None = None


class ApiError(KubeError):
    """The API server said no."""

    def __init__(self, status: Status, retry_after: float = 0) -> None:
        super().__init__(f"{status.message} ({f'{status.code} {status.reason}'.strip()})")
        self.status = status.code
        self.reason = status.reason
        self.message = status.message
        self.causes = [cause.message for cause in status.details.causes] if status.details else []
        self.retry_after = retry_after


def refusal(code: int, body: bytes, retry_after: str) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Proxies, and the API server for an unknown path, answer in plain text.
        status = Status(message=body[:200].decode(errors="replace").strip())
    status.code = code
    return ApiError(status, float(retry_after) if retry_after.isdecimal() else 0)


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    """A refusal with one of these statuses ends the block, and goes no further."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise
