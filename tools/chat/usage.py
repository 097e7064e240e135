"""Counting a run's calls and tokens, and stopping at its caps."""

import threading

from pydantic import BaseModel

from tools.chat.errors import ReplyError

MAX_CALLS, MAX_TOKENS = 200, 500_000


class CapReachedError(ReplyError):
    """The run may make no more calls; it goes on with what it has."""


class Usage(BaseModel):
    calls: int = 0
    tokens: int = 0
    is_capped: bool = False


class Meter:
    """Calls already under way when the tokens run out still finish."""

    def __init__(self, max_calls: int = MAX_CALLS, max_tokens: int = MAX_TOKENS) -> None:
        self.usage = Usage()
        self._max_calls, self._max_tokens = max_calls, max_tokens
        self._lock = threading.Lock()

    def start_call(self) -> None:
        with self._lock:
            if self.usage.calls >= self._max_calls or self.usage.tokens >= self._max_tokens:
                self.usage.is_capped = True
                raise CapReachedError("the run reached --max-calls or --max-tokens")
            self.usage.calls += 1

    def add_tokens(self, count: int) -> None:
        with self._lock:
            self.usage.tokens += count
