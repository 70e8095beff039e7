"""A signal to stop, held back until training has saved. The process must then end, even if its step is complete."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_received: list[int] = []


@contextmanager
def held_back() -> Iterator[None]:
    previous = {number: signal.signal(number, lambda found, _: _received.append(found)) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def is_made() -> bool:
    return bool(_received)
