"""The annotations, ours and other projects', that keep pods in one topology domain."""

from collections.abc import Callable, Iterator, Mapping

from quotagate.api import keys as ours
from quotagate.api.annotations import or_warning, parse_object
from quotagate.api.objects import Fields, decode, typed
from quotagate.api.pods.gangs import parse_count
from quotagate.common.errors import InputError, quoted, within
from quotagate.common.names import LABEL_KEY
from quotagate.engine.model.objects import Topology
from quotagate.workloads import keys

# For `slice_size`: as many pods as one Job of a JobSet has, which is Kueue's default.
ONE_BATCH = -1

_MOST_LAYERS = 3

_Annotations = Mapping[str, str]


class _Gathering(Fields):
    layer: str
    strategy: str


class _NetworkTopology(Fields):
    gather_strategy: tuple[_Gathering, ...] = ()


class _SliceLayer(Fields):
    topology: str
    size: int


def level_name(topology: str, level: str | int) -> str:
    """For a level that another project's object gives a node label. No label has a colon."""
    return f"{topology}:{level}"


def is_level_name(label: str) -> bool:
    return ":" in label


def node_label(text: str) -> str:
    if not LABEL_KEY.fullmatch(text):
        raise InputError(f"{quoted(text)} is not the key of a node label")
    return text


def _plain(key: str, given: _Annotations) -> Iterator[Topology]:
    yield Topology(node_label(given[key]), required=key in (ours.TOPOLOGY, keys.KUEUE_TOPOLOGY))


def _of_koordinator(key: str, given: _Annotations) -> Iterator[Topology]:
    example = '{"gatherStrategy":[{"layer":"block","strategy":"MustGather"}]}'
    layers = typed(parse_object(given[key], example), _NetworkTopology).gather_strategy
    for strategy in ("MustGather", "PreferGather"):
        for each in layers:
            if each.strategy == strategy:
                yield Topology(node_label(each.layer), required=strategy == "MustGather")
                return
    raise InputError("gatherStrategy has no layer with MustGather or PreferGather")


def _of_kai(key: str, given: _Annotations) -> Iterator[Topology]:
    """A level is a node label, or an alias that only its Topology explains."""
    level, name = node_label(given[key]), given.get(keys.KAI_TOPOLOGY)
    label = level_name(name, level) if name and "/" not in level else level
    is_segment = key in (keys.KAI_SEGMENT_REQUIRED, keys.KAI_SEGMENT_PREFERRED)
    size = _size(keys.KAI_SEGMENT_SIZE, given) if is_segment else 0
    yield Topology(label, key in (keys.KAI_REQUIRED, keys.KAI_SEGMENT_REQUIRED), slice_size=size)


def _kueue_slices(key: str, given: _Annotations) -> Iterator[Topology]:
    size = _size(keys.KUEUE_SLICE_SIZE, given) if keys.KUEUE_SLICE_SIZE in given else ONE_BATCH
    yield Topology(node_label(given[key]), slice_size=size)


def _kueue_layers(key: str, given: _Annotations) -> Iterator[Topology]:
    layers = decode(given[key].encode(errors="replace"), list[_SliceLayer])
    if not 0 < len(layers) <= _MOST_LAYERS:
        raise InputError(f"it must have 1 to {_MOST_LAYERS} layers")
    outer = 0
    for layer in layers:
        if layer.size < 1 or outer % layer.size:
            raise InputError("each size must be 1 or more, and divide the size before it")
        outer = layer.size
        yield Topology(node_label(layer.topology), slice_size=layer.size)


def _size(key: str, given: _Annotations) -> int:
    if key not in given:
        raise InputError(f"it needs the annotation {key}")
    with within(key):
        if not (size := parse_count(given[key])):
            raise InputError("it must be more than zero")
    return size


# Of two that ask for the same kind of thing, the earlier counts.
_READERS: dict[str, Callable[[str, _Annotations], Iterator[Topology]]] = {
    ours.TOPOLOGY: _plain,
    keys.KUEUE_TOPOLOGY: _plain,
    keys.KAI_REQUIRED: _of_kai,
    keys.KOORDINATOR_TOPOLOGY: _of_koordinator,
    ours.PREFERRED_TOPOLOGY: _plain,
    keys.KUEUE_PREFERRED_TOPOLOGY: _plain,
    keys.KAI_PREFERRED: _of_kai,
    keys.KUEUE_SLICE_LAYERS: _kueue_layers,
    keys.KUEUE_SLICE_TOPOLOGY: _kueue_slices,
    keys.KAI_SEGMENT_REQUIRED: _of_kai,
    keys.KAI_SEGMENT_PREFERRED: _of_kai,
}
_QUALIFIERS = (
    *(keys.KUEUE_POD_SET_GROUP, keys.KUEUE_SLICE_SIZE),
    *(keys.KAI_TOPOLOGY, keys.KAI_SEGMENT_SIZE),
)
TOPOLOGY_KEYS = (*_READERS, *_QUALIFIERS)


def read_topologies(given: _Annotations) -> tuple[tuple[Topology, ...], list[str]]:
    """With a warning for each annotation that has no effect."""
    found: dict[tuple[bool, bool], tuple[str, list[Topology]]] = {}
    warnings: list[str] = []
    for key in filter(given.__contains__, _READERS):
        with or_warning(key, warnings):
            read = list(_READERS[key](key, given))
            first, kept = found.setdefault(
                (read[0].required, bool(read[0].slice_size)), (key, read)
            )
            if kept != read:
                raise InputError(f"{first} is given too")
    if keys.KUEUE_SLICE_SIZE in given and keys.KUEUE_SLICE_TOPOLOGY not in given:
        cause = f"it needs the annotation {keys.KUEUE_SLICE_TOPOLOGY}"
        warnings.append(f"annotation {keys.KUEUE_SLICE_SIZE} has no effect: {cause}")
    group = given.get(keys.KUEUE_POD_SET_GROUP, "")[:253]
    shared = group and f"podset-group/{group}"
    topologies = (each._replace(group=shared) for _, read in found.values() for each in read)
    return tuple(topologies), warnings
