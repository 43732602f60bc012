"""Telling those who have asked to hear of a change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, ParamSpec

P = ParamSpec("P")


class Listeners(list[Callable[P, object]], Generic[P]):
    def tell(self, *news: P.args, **named: P.kwargs) -> None:
        for listener in self:
            listener(*news, **named)

    @contextmanager
    def including(self, listener: Callable[P, object]) -> Iterator[None]:
        """For a job that ends before that which it listens to."""
        self.append(listener)
        try:
            yield
        finally:
            self.remove(listener)
