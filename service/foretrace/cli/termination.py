"""Orderly exit of a command on SIGTERM."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit` so that cleanup code runs, then terminate the process with that signal.

    A second SIGTERM terminates it immediately. A handler or SIG_IGN that is already installed stays in effect.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    is_terminating = False

    def handle_sigterm(signal_number: int, frame: FrameType | None) -> None:
        nonlocal is_terminating
        is_terminating = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        sys.exit(128 + signal_number)

    signal.signal(signal.SIGTERM, handle_sigterm)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if is_terminating:
            signal.raise_signal(signal.SIGTERM)
