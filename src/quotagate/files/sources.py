"""The Kubernetes objects in files, lists, folders and standard input."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from quotagate.api.objects import Json
from quotagate.common.errors import InputError, quoted, within
from quotagate.files.documents import Warn, origin_of, parse_documents, read_text
from quotagate.files.formats import NOT_OBJECTS, SACCTMGR_DUMP, SLURM_FILE, naming

_SUFFIXES = (".yaml", ".yml", ".json")
# YuniKorn's configuration is no Kubernetes object, so it is given a kind of its own.
YUNIKORN_FILE = {"apiVersion": "yunikorn.apache.org/v1", "kind": "queues.yaml"}


class Source(NamedTuple):
    """An object, and the file or cluster that it came from."""

    origin: str
    manifest: Json

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def group(self) -> str:
        return str(self.manifest["apiVersion"]).rpartition("/")[0]

    @property
    def name(self) -> str:
        return str(self.metadata.get("name", ""))

    @property
    def namespace(self) -> str:
        return str(self.metadata.get("namespace") or "default")

    @property
    def metadata(self) -> Json:
        metadata: Json = self.manifest.get("metadata", {})
        return metadata

    @property
    def place(self) -> str:
        """How a message names it."""
        namespace = f"{self.namespace}/" if "namespace" in self.metadata else ""
        name = self.name or self.metadata.get("generateName", "")
        return f"{self.origin}: {self.kind} {namespace}{name}".rstrip()

    def with_metadata(self, **fields: Any) -> "Source":
        return Source(self.origin, self.manifest | {"metadata": self.metadata | fields})


def read_sources(
    paths: Iterable[str], warn: Warn, progress: Callable[[str, float], None] = lambda *_: None
) -> list[Source]:
    """`progress` is told of a large file, and the part of it that has been read."""
    sources: list[Source] = []
    for path in paths:
        if path == "-" or not _is_folder(path):
            sources += _read_file(path, warn, progress, strict=True)
            continue
        files = files_under(Path(path))
        if not files:
            raise InputError(f"{path}: the folder has no {', '.join(_SUFFIXES)} file")
        for file in files:
            # A folder often holds other YAML too, such as a chart's values.
            sources += _read_file(str(file), warn, progress, strict=False)
    return sources


def _is_folder(path: str) -> bool:
    try:
        return bool(path) and Path(path).is_dir()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def files_under(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def _read_file(
    path: str, warn: Warn, progress: Callable[[str, float], None], strict: bool
) -> list[Source]:
    origin = origin_of(path)
    with within(origin):
        text = read_text(path)
    if SACCTMGR_DUMP.matches(text):
        return [Source(origin, SLURM_FILE | {"text": text})]
    with naming(text, NOT_OBJECTS, f"{origin}: it"):
        return _parse_file(origin, text, warn, progress, strict)


def _parse_file(
    origin: str, text: str, warn: Warn, progress: Callable[[str, float], None], strict: bool
) -> list[Source]:
    with within(origin):
        documents = parse_documents(
            text,
            lambda message: warn(f"{origin}: {message}"),
            partial(progress, origin),
            objects_only=strict,
        )
    sources = []
    for number, document in enumerate(documents, 1):
        place = f"{origin}: document {number}" if len(documents) > 1 else origin
        if not strict and not _resembles_object(document):
            warn(f"{place}: skipped, as it is not a Kubernetes object")
            continue
        with within(place):
            sources += [Source(origin, each) for each in _objects(document, {})]
    return sources


def with_implied_kind(document: Json) -> Json:
    return YUNIKORN_FILE | document if isinstance(document.get("partitions"), list) else document


def _resembles_object(document: object) -> bool:
    if isinstance(document, list):
        return any(map(_resembles_object, document))
    return isinstance(document, dict) and bool(
        with_implied_kind(document).keys() & {"kind", "apiVersion"}
    )


def _objects(document: object, implied: Json) -> Iterator[Json]:
    if isinstance(document, list):
        for number, item in enumerate(document, 1):
            with within(f"item {number}"):
                yield from _objects(item, implied)
        return
    if not isinstance(document, dict):
        raise InputError(f"{quoted(document)} is not a Kubernetes object")
    manifest = with_implied_kind(implied | document)
    kind = manifest.get("kind")
    if isinstance(kind, str) and kind.endswith("List") and "spec" not in manifest:
        # The API server leaves the kind off the items of a PodList and its like.
        item_type = {"kind": kind.removesuffix("List"), "apiVersion": manifest.get("apiVersion")}
        yield from _objects(manifest.get("items", []), {} if kind == "List" else item_type)
        return
    for field in ("kind", "apiVersion"):
        if not isinstance(manifest.get(field), str):
            raise InputError(f"it has no {field}, so it is not a Kubernetes object")
    if not isinstance(manifest.get("metadata", {}), dict):
        raise InputError("metadata is not a map")
    yield manifest
