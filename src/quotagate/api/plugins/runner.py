"""Running plug-ins so that one that fails affects one pod or node alone."""

import time
from collections.abc import Callable, Container, Mapping
from types import MappingProxyType
from typing import Any

from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.common.interning import shared
from quotagate.plugins import ENTRY_POINT_GROUP, Amounts, NodeInfo, Plugin, PodInfo, Standing

_MAX_REASON = 500

_Observe = Callable[[float], None]


def load_plugin(name: str, options: Mapping[str, Any]) -> Plugin:
    # Scanning the installed packages is slow, so only those who use plug-ins pay for it.
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        hint = did_you_mean(name, installed.names)
        raise InputError(f"no installed package has the plug-in {quoted(name)}{hint}")
    try:
        plugin = installed[name].load()(options)
    except Exception as error:
        raise InputError(f"plug-in {name} cannot start: {_cause(error)}") from error
    if not isinstance(plugin, Plugin):
        raise InputError(f"plug-in {name} is not a subclass of quotagate.plugins.Plugin")
    return plugin


class Chain:
    """Named plug-ins, in order. A hook that a plug-in does not override is never called."""

    def __init__(self, plugins: Mapping[str, Plugin]) -> None:
        def overriding(hook: str) -> list[tuple[str, Callable[..., Any]]]:
            return [
                (name, getattr(plugin, hook))
                for name, plugin in plugins.items()
                if getattr(type(plugin), hook) is not getattr(Plugin, hook)
            ]

        self._hooks = {
            hook: overriding(hook) for hook in ("charge", "capacity", "standing", "check")
        }
        self._charges, self._capacities, self._standings, self._checks = self._hooks.values()

    def time(self, names: Container[str], observer: Callable[[str, str], _Observe]) -> None:
        """Time these plug-ins. `observer` is given the name of a plug-in and of its hook."""
        for hook, calls in self._hooks.items():
            calls[:] = [
                (name, _timed(call, observer(name, hook)) if name in names else call)
                for name, call in calls
            ]

    def pod(self, pod: PodInfo, standing: Standing) -> tuple[Amounts, Standing, str | None]:
        """The charge, the standing, and why the pod must wait, if it must."""
        charge, veto = _fold(self._charges, pod, pod.requests, _shared_amounts)
        if self._standings:
            standing, fault = _fold(self._standings, pod, standing, _checked_standing)
            veto = veto or fault
        for name, check in self._checks:
            try:
                if not veto and (reason := check(pod, charge)):
                    veto = f"plug-in {name} holds it: {str(reason)[:_MAX_REASON]}"
            except Exception as error:
                veto = _failure(name, error)
        return charge, standing, veto

    def node(self, node: NodeInfo) -> tuple[Amounts, str | None]:
        """The capacity, and the failure of a plug-in that was passed over, if any."""
        return _fold(self._capacities, node, node.allocatable, _shared_amounts)


def _timed(call: Callable[..., Any], observe: _Observe) -> Callable[..., Any]:
    def timed(*arguments: object) -> Any:
        started = time.perf_counter()
        try:
            return call(*arguments)
        finally:
            observe(time.perf_counter() - started)

    return timed


def _fold(
    hooks: list[tuple[str, Callable[..., Any]]],
    subject: PodInfo | NodeInfo,
    value: Any,
    checked: Callable[[Any], Any],
) -> tuple[Any, str | None]:
    fault = None
    for name, hook in hooks:
        try:
            if (result := hook(subject, value)) is not value:
                value = checked(result)
        except Exception as error:
            fault = fault or _failure(name, error)
    return value, fault


def _shared_amounts(amounts: Any) -> Amounts:
    if not isinstance(amounts, Mapping) or not all(
        isinstance(name, str) and type(amount) is int and amount >= 0
        for name, amount in amounts.items()
    ):
        raise InputError(f"it returned {quoted(amounts)}, not resources with whole amounts from 0")
    return _amounts(tuple(amounts.items()))


@shared
def _amounts(items: tuple[tuple[str, int], ...]) -> Amounts:
    return MappingProxyType(dict(items))


def _checked_standing(standing: Any) -> Standing:
    if not isinstance(standing, Standing) or type(standing.priority) is not int:
        raise InputError(f"it returned {quoted(standing)}, not a Standing with a whole priority")
    return standing


def _failure(name: str, error: Exception) -> str:
    return f"plug-in {name} failed: {_cause(error)}"


def _cause(error: Exception) -> str:
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{kind}{error}"[:_MAX_REASON]
