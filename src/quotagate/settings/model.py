"""Declaring a setting, and finding its value."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from quotagate.common.errors import InputError, did_you_mean, quoted, within
from quotagate.files.documents import read_documents
from quotagate.settings.kinds import Kind

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Setting(Generic[T]):
    # The flag without its dashes, and the key in the config file.
    name: str
    kind: Kind[T]
    default: T
    help: str

    @property
    def variable(self) -> str:
        return "QUOTAGATE_" + self.name.upper().replace("-", "_")


class Values:
    """`values[SETTING]` is the value that was given, or else the default."""

    def __init__(
        self,
        given: Mapping[Setting[Any], Any] | None = None,
        written: Mapping[str, object] | None = None,
    ) -> None:
        self._given = dict(given or {})
        # By name: what was given, before it was parsed.
        self.written = dict(written or {})

    def __or__(self, overrides: "Values") -> "Values":
        return Values(self._given | overrides._given, self.written | overrides.written)

    def __getitem__(self, setting: Setting[T]) -> T:
        value: T = self._given.get(setting, setting.default)
        return value

    def __contains__(self, setting: Setting[Any]) -> bool:
        return setting in self._given


def resolve(
    settings: Iterable[Setting[Any]],
    flags: Mapping[str, object],
    environment: Mapping[str, str],
    config_path: str | None = None,
    other_settings: Callable[[], Iterable[Setting[Any]]] = tuple,
) -> Values:
    """A flag wins over a variable, and that over the file, which may hold `other_settings` too."""
    by_name = {setting.name: setting for setting in settings}
    config: dict[str, Any] = {}
    if config_path:
        with within(config_path):
            config = _read_config(config_path)
            if config.keys() - by_name.keys():
                known = {*by_name, *(each.name for each in other_settings())}
                for name in sorted(config.keys() - known):
                    raise InputError(f"{quoted(name)} is not a setting{did_you_mean(name, known)}")
    given, written = {}, {}
    for name, setting in by_name.items():
        for place, value in (
            (f"{config_path}: {name}", config.get(name)),
            (setting.variable, environment.get(setting.variable) or None),
            (f"--{name}", flags.get(name)),
        ):
            if value is not None:
                with within(place):
                    given[setting], written[name] = setting.kind.parse(value), value
    return Values(given, written)


def _read_config(path: str) -> dict[str, Any]:
    match read_documents(path, lambda _: None):
        case []:
            return {}
        case [dict() as config]:
            return config
    raise InputError("a config file is one map of settings, such as `reclaim-delay: 10s`")
