"""How often each member of a mixture is drawn. Imports no torch."""

import math
import sys
from collections.abc import Sequence
from types import SimpleNamespace

from lightning_modules.checks import require_choice, require_positive

RULES = ("equal", "proportional")


def mixing_rates(
    sizes: Sequence[float], rule: str = "proportional", cap: float | None = None, temperature: float = 1.0
) -> list[float]:
    """Shares that add up to 1: all equal, or in proportion to min(size, cap) ** (1 / temperature)."""
    settings = SimpleNamespace(rule=rule, cap=cap, temperature=temperature)
    require_choice(settings, "rule", RULES)
    require_positive(settings, "cap", "temperature")
    counted = [1 if rule == "equal" else min(size, cap or math.inf) for size in sizes]
    if not counted or not all(size > 0 for size in sizes) or math.inf in counted:
        raise ValueError(f"a mixture needs sizes above 0, and a cap if one is infinite, but these are {list(sizes)}")
    # Relative to the largest and kept above 0, so that a low temperature neither overflows nor loses a member.
    weights = [max((size / max(counted)) ** (1 / temperature), sys.float_info.min) for size in counted]
    return [weight / sum(weights) for weight in weights]
