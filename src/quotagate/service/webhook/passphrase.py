"""Tells the API server's calls from anybody else's, with no setting on the API server.

The leader puts a phrase at the end of each webhook's path. A call without it is answered, but
reserves nothing. When a call fails, the API server shows its URL to the client, so no phrase may
last: each term has its own, and changes it every few minutes.
"""

import asyncio
import secrets
from collections.abc import Callable

RENEW_SECONDS = 300
_OVERLAP_SECONDS = 30


class Passphrase:
    def __init__(self, is_leading: Callable[[], bool]) -> None:
        self.current = _new_phrase()
        self._previous: str | None = None
        self._is_leading = is_leading

    def accepts(self, phrase: str, forwarded: bool) -> bool:
        """A follower reserves nothing, and passes calls on, phrase and all, to the leader."""
        if not self._is_leading():
            return not forwarded
        known = filter(None, (self.current, self._previous))
        return phrase.isascii() and any(secrets.compare_digest(phrase, each) for each in known)

    async def run(self, on_new_term: Callable[[], None], on_change: Callable[[], None]) -> None:
        """For as long as we lead."""
        self.current, self._previous = _new_phrase(), None
        on_new_term()
        while True:
            await asyncio.sleep(RENEW_SECONDS - _OVERLAP_SECONDS)
            self.current, self._previous = _new_phrase(), self.current
            on_change()
            await asyncio.sleep(_OVERLAP_SECONDS)
            self._previous = None


def _new_phrase() -> str:
    # A webhook's path may hold only what a DNS label may.
    return secrets.token_hex(16)
