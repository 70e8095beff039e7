"""Ctrl-C, SIGTERM and a closed terminal all stop the driver in the same way."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from benchmark.errors import Stopped


@contextmanager
def stopping_on_signals() -> Iterator[Callable[[], None]]:
    """A signal raises Stopped. A library may swallow that, so call the yielded check between pieces of work."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise Stopped(received[0])

    def stop(number: int, _: Any) -> None:
        received.append(number)
        check()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        numbers.append(signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, stop) for number in numbers if is_main}
    try:
        yield check
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
