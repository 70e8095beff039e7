"""The part of a task's training data that chooses checkpoints and tunes."""

import hashlib
import heapq
from collections.abc import Callable, Iterable

from benchmark.errors import InputError

SHARE, MOST = 0.1, 1000
_KEPT = round(MOST / SHARE)  # from this many groups on, their number makes no difference


def choose_held_out(groups: Iterable[str], *, count_repeats: bool) -> Callable[[str], bool]:
    """Tells whether a group is held out. Chosen by hash, so that each falls on one side only, in constant memory.

    With `count_repeats`, each example of a group counts towards `MOST`.
    """
    sizes: dict[int, int] = {}
    highest_first: list[int] = []
    for key in map(_hash, groups):
        if key in sizes:
            sizes[key] += count_repeats
        elif len(sizes) < _KEPT:
            sizes[key] = 1
            heapq.heappush(highest_first, -key)
        elif key < -highest_first[0]:
            sizes[key] = 1
            del sizes[-heapq.heapreplace(highest_first, -key)]
    if len(sizes) < 2:
        raise InputError(
            "a part of the training data is held out to choose checkpoints or to tune, but it has only one "
            f'{"group" if count_repeats else "input"}. Add examples, or set "finetune.selection: last" and do not tune.'
        )
    chosen, examples = set(), 0
    for key in sorted(sizes)[: max(1, round(SHARE * len(sizes)))]:
        if examples < MOST:
            chosen.add(key)
            examples += sizes[key]
    return lambda group: _hash(group) in chosen


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
