"""The annotations that may stand on a pod or on its owner."""

from collections.abc import Mapping

from quotagate.api import keys as ours
from quotagate.api.annotations import parse_object
from quotagate.api.objects import Fields, typed
from quotagate.common.durations import parse_duration
from quotagate.common.errors import InputError, quoted
from quotagate.common.interning import shared
from quotagate.common.names import LABEL_KEY
from quotagate.workloads import keys
from quotagate.workloads.model import NO_WISHES, Wishes

_REQUIRED = (ours.TOPOLOGY, keys.KUEUE_TOPOLOGY)
_PREFERRED = (ours.PREFERRED_TOPOLOGY, keys.KUEUE_PREFERRED_TOPOLOGY)
# Of two that name a topology, the later counts.
_TOPOLOGIES = (*_PREFERRED[::-1], keys.KOORDINATOR_TOPOLOGY, *_REQUIRED[::-1])
_ORDER = (*_TOPOLOGIES, ours.GANG, ours.MAX_RUN_TIME)
WISH_KEYS = frozenset(_ORDER)


class _Gathering(Fields):
    layer: str
    strategy: str


class _NetworkTopology(Fields):
    gather_strategy: tuple[_Gathering, ...] = ()


def read_wishes(annotations: Mapping[str, object]) -> Wishes:
    """Never raises: one that cannot be read becomes a warning."""
    if WISH_KEYS.isdisjoint(annotations):
        return NO_WISHES
    return _wishes(*((key, str(annotations[key])) for key in _ORDER if key in annotations))


@shared
def _wishes(*given: tuple[str, str]) -> Wishes:
    wishes = NO_WISHES
    for key, text in given:
        try:
            wishes = _with(wishes, key, text.strip())
        except InputError as error:
            warning = f"annotation {key} has no effect: {error}"
            wishes = wishes._replace(warnings=(*wishes.warnings, warning))
    return wishes


def _with(wishes: Wishes, key: str, text: str) -> Wishes:
    if key == ours.GANG:
        if text.lower() not in ("true", "false"):
            raise InputError(f'{quoted(text)} is neither "true" nor "false"')
        return wishes._replace(gang=text.lower() == "true")
    if key == ours.MAX_RUN_TIME:
        if not (seconds := parse_duration(text)):
            raise InputError("it must be more than zero")
        return wishes._replace(max_run_time=seconds)
    required = key in _REQUIRED
    if key == keys.KOORDINATOR_TOPOLOGY:
        text, required = _layer(text)
    if not LABEL_KEY.fullmatch(text):
        raise InputError(f"{quoted(text)} is not the key of a node label")
    return wishes._replace(topology=text, topology_required=required)


def _layer(text: str) -> tuple[str, bool]:
    example = '{"gatherStrategy":[{"layer":"block","strategy":"MustGather"}]}'
    layers = typed(parse_object(text, example), _NetworkTopology).gather_strategy
    for strategy in ("MustGather", "PreferGather"):
        for each in layers:
            if each.strategy == strategy:
                return each.layer, strategy == "MustGather"
    raise InputError("gatherStrategy has no layer with MustGather or PreferGather")


def combined(first: Wishes, second: Wishes) -> Wishes:
    """`first` wins, except that the shorter run-time limit holds."""
    if first is NO_WISHES or second is NO_WISHES:
        return second if first is NO_WISHES else first
    limits = [each.max_run_time for each in (first, second) if each.max_run_time]
    placed = first if first.topology else second
    return Wishes(
        second.gang if first.gang is None else first.gang,
        min(limits, default=None),
        placed.topology,
        placed.topology_required,
        tuple(dict.fromkeys(first.warnings + second.warnings)),
    )
