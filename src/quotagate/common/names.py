"""The names that Kubernetes allows, and another system's names as those."""

import re
import unicodedata

# A quota's name is also the value of a label.
MAX_NAME = 63
NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")
NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")
LABEL_KEY = re.compile(rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{LABEL_VALUE.pattern}")


def usable_name(name: str) -> str:
    """Lower case, with a dash for whatever else Kubernetes does not allow. It may be too long."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    parts = (re.sub(r"[^a-z0-9-]+", "-", part).strip("-") for part in plain.lower().split("."))
    return ".".join(filter(None, parts)) or "unnamed"
