"""Numbers and switches, as people type them."""

import math
import re
from contextlib import suppress
from decimal import Decimal

from benchmark.experiment.document import Node

LARGEST_WHOLE = 10**18
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def number(node: Node, what: str) -> float:
    text = node.text(what)
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise node.error(f'{what} must be a number such as 0.15 or 1e-3, not "{text}".')


def whole(node: Node, what: str) -> int:
    text = node.text(what)
    if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise node.error(f'{what} is "{text}", which could mean {text[:-4]} or {text[:-4]}000. Write one of these.')
    with suppress(ArithmeticError):
        if abs(value := Decimal(text)) <= LARGEST_WHOLE and value == int(value):
            return int(value)
    raise node.error(f'{what} must be a whole number such as 64 or 10_000, not "{text}".')


def switch(node: Node, what: str) -> bool:
    text = node.text(what)
    if text.lower() not in _SWITCHES:
        raise node.error(f'{what} must be true or false, not "{text}".')
    return _SWITCHES[text.lower()]
