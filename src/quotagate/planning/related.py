"""Devices, volumes and namespaces among the objects given."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from quotagate.api.objects import typed
from quotagate.api.reader import Reader
from quotagate.api.related import KINDS, Related
from quotagate.common.errors import InputError, within
from quotagate.files.documents import Warn
from quotagate.files.sources import Source

R = TypeVar("R", bound=Reader)


def with_related(reader: R, sources: Iterable[Source], warn: Warn, *, live: bool) -> R:
    """A reader that joins pods and nodes with these objects. Raises InputError unless `live`."""
    related = Related()
    for source in sources:
        if source.kind == "Node":
            related.catalog.anchor = related.catalog.anchor or source.name
        if (kind := KINDS.get(source.kind)) and source.group == kind.group:
            key = f"{source.namespace}/{source.name}" if kind.namespaced else source.name
            try:
                with within(source.place):
                    _require_v1(source)
                    stored = typed(source.manifest, kind.stored_as)
                    problem = related.store(source.kind, key, stored).problem
            except InputError as error:
                if not live:
                    raise
                warn(str(error))
            else:
                if problem:
                    warn(f"{source.place}: {problem}")
    related.has_devices = not live or bool(related.catalog.classes)
    return replace(reader, related=related)


def _require_v1(source: Source) -> None:
    version = str(source.manifest.get("apiVersion")).rpartition("/")[2]
    if source.group and version not in ("v1", "v1beta2"):
        raise InputError(f"apiVersion: only {source.group}/v1 can be read")
