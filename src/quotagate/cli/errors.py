"""Ending a command on bad input: a message and exit status 2, never a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from quotagate.cli.render.output import safe
from quotagate.common.errors import InputError


class Failure(click.ClickException):
    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(safe(message))


@contextmanager
def reporting(*errors: type[Exception]) -> Iterator[None]:
    """Turns InputError, and the errors given, into a Failure."""
    expected: tuple[type[Exception], ...] = (InputError, *errors)
    try:
        yield
    except expected as error:
        raise Failure(str(error)) from error
