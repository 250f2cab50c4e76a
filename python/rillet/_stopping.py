"""Deadlines and cancellation."""

from contextlib import AbstractContextManager

from . import _core
from ._state import opened

__all__ = ["StopSource", "stop_scope"]


class StopSource:
    """Lets any thread cancel the calls within the `stop_scope`s that were given it."""

    def __init__(self) -> None:
        self._native = _core.StopSource()

    def request_stop(self) -> None:
        """Those calls raise `errors.CancelledError`, now and from now on."""
        self._native.request_stop()


def stop_scope(
    *, timeout: float | None = None, source: StopSource | None = None
) -> AbstractContextManager[None]:
    """Within the block, this thread's calls end early, between two kernels. Scopes nest.

    `timeout` seconds after the block begins, they raise `errors.DeadlineExceededError`.
    """
    return opened(lambda: _core.Scope.stop(timeout, (source or StopSource())._native))
