"""How a file names a plugin, and whether it names any."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from benchmark.experiment.document import Node

PLUGIN = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")
SECTIONS = {
    "pretrain.objective": "name",
    "pretrain.optimizer": "name",
    "finetune.optimizer": "name",
    "model": "architecture",
}
"""Those that can name one, each with the key that does."""

_is_named = ContextVar("a plugin is named", default=False)


@contextmanager
def reading(roots: Iterable[Node], flags: object) -> Iterator[None]:
    """One arm may name a plugin and another set its keys. So where any is named, such keys are checked later."""
    token = _is_named.set(".py:" in str(flags) or any(map(_names_one, roots)))
    try:
        yield
    finally:
        _is_named.reset(token)


def may_be_own(key: str) -> bool:
    section, _, last = key.rpartition(".")
    return _is_named.get() and section in SECTIONS and last.isidentifier()


def _names_one(node: Node) -> bool:
    if isinstance(node.value, str):
        return bool(PLUGIN.fullmatch(node.value.strip()))
    return any(map(_names_one, node.value.values() if isinstance(node.value, dict) else node.value))
