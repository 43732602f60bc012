"""The settings that `serve` decides with, as it stores them for other commands to use."""

import json

from quotagate.api.annotations import parse_object
from quotagate.common.errors import InputError
from quotagate.files.documents import Warn
from quotagate.settings import decisions
from quotagate.settings.model import Values, resolve

CONFIG_MAP = "quotagate-settings"

# The number is the format. A release that needs another writes it beside this one.
_KEY = "settings.v1.json"


def to_data(values: Values) -> dict[str, str]:
    """Those that were given, as they were written. Plug-ins' options may be secret, so stay out."""
    public = {each.name for each in decisions.SETTINGS} - {decisions.PLUGIN_OPTIONS.name}
    written = {name: value for name, value in values.written.items() if name in public}
    return {_KEY: json.dumps(written, indent=2, sort_keys=True)}


def under(own: Values, data: dict[str, str], warn: Warn) -> Values:
    """The published settings, overridden by one's own. Raises InputError."""
    if _KEY not in data:
        raise InputError(f"it has no {_KEY}")
    written = parse_object(data[_KEY], "a map of settings")
    # What a cluster says never makes us load code.
    if written.pop(decisions.PLUGINS.name, None) and decisions.PLUGINS not in own:
        warn("serve runs plug-ins: give the same --plugins and --plugin-options to count them in")
    if unknown := sorted(written.keys() - {each.name for each in decisions.SETTINGS}):
        warn(f"serve has settings that this release does not know: {', '.join(unknown)}")
    return resolve(decisions.SETTINGS, written, {}) | own
