"""Reading the files that a command is given."""

import time
from collections.abc import Iterable

import click

from quotagate.cli.render.output import safe, warn
from quotagate.files.documents import Warn
from quotagate.files.sources import Source, read_sources

_QUIET_SECONDS = 2


def read_files(paths: Iterable[str], warn: Warn = warn) -> list[Source]:
    """Says how far it is every few seconds, since YAML is read at only a few MiB a second."""
    told = time.monotonic()

    def tell(origin: str, part: float) -> None:
        nonlocal told
        if time.monotonic() - told >= _QUIET_SECONDS:
            told = time.monotonic()
            click.echo(f"Reading {safe(origin)}: {part:.0%}", err=True)

    return read_sources(paths, warn, tell)
