"""Giving a command its settings as flags."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from importlib import import_module
from typing import Any

import click

from quotagate.settings.model import Setting, resolve

# One config file serves every command, so each passes over the keys that these declare.
_SETTINGS_MODULES = ("quotagate.settings.decisions", "quotagate.service.settings")

Callback = Callable[..., Any]
# Such as `click.option`.
Option = Callable[..., Callable[[Callback], Callback]]


def with_settings(
    settings: Iterable[Setting[Any]],
    shown: Collection[Setting[Any]] | None = None,
    option: Callable[[Setting[Any] | None], Option] = lambda _: click.option,
) -> Callable[[Callback], Callback]:
    """Adds --config and a flag for each setting, and passes the command `settings: Values`.

    With `shown`, --help lists only those settings. `option` is asked with None for --config.
    """
    declared = tuple(settings)

    def decorate(command: Callback) -> Callback:
        @wraps(command)
        def run(config: str | None, **arguments: Any) -> Any:
            flags = {each.name: _given(arguments.pop(_parameter(each))) for each in declared}
            values = resolve(declared, flags, os.environ, config, _every_setting)
            return command(settings=values, **arguments)

        decorated: Callback = run
        for setting in reversed(declared):
            hidden = shown is not None and setting not in shown
            decorated = _flag(option(setting), setting, hidden)(decorated)
        return option(None)(
            "--config",
            metavar="FILE",
            envvar="QUOTAGATE_CONFIG",
            help="A YAML file of settings, keyed by flag name. Each is also a variable, such as "
            "QUOTAGATE_RECLAIM_DELAY. A flag wins over a variable, and that over the file.",
        )(decorated)

    return decorate


def _flag(option: Option, setting: Setting[Any], hidden: bool) -> Callable[[Callback], Callback]:
    name, kind = setting.name, setting.kind
    default = "" if setting.default is None else kind.show(setting.default)
    text = f"{setting.help}  [default: {default}]" if default else setting.help
    common: dict[str, Any] = {"help": text, "hidden": hidden}
    if not kind.metavar:
        return option(f"--{name}/--no-{name}", _parameter(setting), default=None, **common)
    return option(
        f"--{name}", _parameter(setting), metavar=kind.metavar, multiple=kind.repeats, **common
    )


def _parameter(setting: Setting[Any]) -> str:
    return setting.variable.lower()


def _given(value: object) -> object:
    if isinstance(value, tuple):
        return ",".join(value) if value else None
    return value


def _every_setting() -> list[Setting[Any]]:
    return [each for module in _SETTINGS_MODULES for each in import_module(module).SETTINGS]
