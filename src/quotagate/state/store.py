"""What every kind of object has in common: it is read, kept, and told to the engine."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from quotagate.common.errors import InputError
from quotagate.engine.engine import Engine
from quotagate.engine.model.policy import Policy
from quotagate.kube.objects import Identity, Json, Malformed
from quotagate.kube.resources import Resource
from quotagate.workloads.reader import WorkloadReader

log = logging.getLogger(__name__)
# Only `serve` has a log. What is odd about a stored object is not what a command was asked.
log.addHandler(logging.NullHandler())

T = TypeVar("T")


class Subject(Protocol):
    """Whatever stands for a stored object."""

    @property
    def name(self) -> str: ...
    @property
    def namespace(self) -> str: ...
    @property
    def uid(self) -> str: ...


class Identified(Subject, Protocol):
    @property
    def resource_version(self) -> str: ...


def identity_of(stored: Json) -> Identity:
    return msgspec.convert(stored["metadata"], Identity)


def identify(stored: Any) -> Identified:
    identity: Identified = identity_of(stored) if type(stored) is dict else stored.metadata
    return identity


class EngineHolder:
    """Read `engine` afresh after every await: a restart replaces it."""

    def __init__(self, policy: Policy, reader: WorkloadReader, now: Callable[[], float]) -> None:
        self.engine = Engine(policy)
        self.reader = reader
        self.now = now


class Store(ABC, Generic[T]):
    """The objects of one kind. Each is decoded as `stored_as`: JSON, or a type with `metadata`."""

    def __init__(self, resource: Resource, stored_as: type[T], holder: EngineHolder) -> None:
        self.resource = resource
        self.stored_as = stored_as
        # The objects that cannot be read, and why, by key.
        self.malformed: dict[str, Malformed] = {}
        self._holder = holder

    @abstractmethod
    def put(self, key: str, stored: T) -> str | None:
        """Returns what is wrong with it. On InputError the last version stands."""

    @abstractmethod
    def drop(self, key: str) -> None: ...

    def refill(self) -> None:
        """Tell a new engine what is kept here."""

    def key(self, identity: Identified) -> str:
        return f"{identity.namespace}/{identity.name}" if identity.namespace else identity.name

    def apply(self, key: str, stored: T) -> None:
        """For an object that a cluster has stored. One that is malformed affects itself alone."""
        try:
            problem = self.put(key, stored)
        except InputError as error:
            problem = str(error)
        if problem or self.malformed:
            self.report(key, identify(stored), problem)

    def delete(self, key: str) -> None:
        self.malformed.pop(key, None)
        self.drop(key)

    def report(self, key: str, identity: Identified, problem: str | None) -> None:
        known = self.malformed.pop(key, None)
        if problem is None:
            return
        plain = Identity(identity.name, identity.namespace, identity.uid)
        self.malformed[key] = found = Malformed(plain, problem)
        if found != known:
            where = {"namespace": identity.namespace, "object": identity.name}
            log.warning("malformed %s: %s", self.resource.kind, problem, extra=where)
