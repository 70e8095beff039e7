"""An optimizer's settings and its schedule. Imports no torch."""

import math
from dataclasses import dataclass, field
from typing import Any

from lightning_modules.checks import SettingError, require_at_least, require_choice, require_positive
from lightning_modules.plugins import INTERNAL, Plugin

SCHEDULES = ("constant", "inverse_sqrt", "linear", "cosine", "trapezoid")

# Each optimizer has its own scale of rates: Adafactor's 0.01 is relative to the size of the weights.
DEFAULTS: dict[str, dict[str, Any]] = {
    "adafactor": {"lr": 0.01, "schedule": "inverse_sqrt", "weight_decay": 0.0},
    "adam": {"lr": 1e-3, "schedule": "constant", "weight_decay": 0.0},
    "adamw": {"lr": 1e-3, "schedule": "constant", "weight_decay": 0.01},
    "muon": {"lr": 0.02, "schedule": "trapezoid", "weight_decay": 0.1},
}
# Beside Muon, AdamW's rates are these multiples of `lr`. T5's embeddings start at size 1, far above its matrices, and
# the position bias has to travel furthest from its start.
MUON_ADAM_RATE = 2.0
MUON_POSITION_RATE = 15.0
MUON_SMALL_RATE = 0.2
_DEFAULT_WARMUP = {"constant": 0, "inverse_sqrt": 10_000, "linear": 20, "cosine": 20, "trapezoid": 20}
_UNSET: Any = None


@dataclass(frozen=True)
class OptimizerConfig:
    """What is left out takes the named optimizer's own default."""

    name: str = "adafactor"
    """One of adafactor, adam, adamw, muon."""
    lr: float = _UNSET
    """The learning rate at the schedule's peak."""
    schedule: str = _UNSET
    """One of constant, inverse_sqrt, linear, cosine, trapezoid."""
    warmup_steps: int = _UNSET
    """Steps over which the rate rises; inverse_sqrt stays flat for them instead."""
    weight_decay: float = _UNSET
    """Weight decay of the layers' matrices."""
    embedding_factor: float = 1.0
    """Multiplies the token embeddings' rate. They start large, so in a short run they otherwise hardly move."""
    plugin: Plugin | None = field(default=None, metadata=INTERNAL)

    def __post_init__(self) -> None:
        if self.plugin:
            object.__setattr__(self, "plugin", Plugin.of(self.plugin))
        else:
            require_choice(self, "name", DEFAULTS)
        for key, default in DEFAULTS["adam" if self.plugin else self.name].items():
            if getattr(self, key) is None:
                object.__setattr__(self, key, default)
        require_choice(self, "schedule", SCHEDULES)
        if self.warmup_steps is None:
            object.__setattr__(self, "warmup_steps", _DEFAULT_WARMUP[self.schedule])
        require_positive(self, "lr")
        require_positive(self, "embedding_factor")
        require_at_least(self, 0, "warmup_steps", "weight_decay")
        if self.name == "adam" and self.weight_decay:
            raise SettingError("adam takes no weight_decay. Use adamw.", "weight_decay", "name")

    def rate_factor(self, step: int, total_steps: int) -> float:
        """The share of `lr` to use at `step`, which counts from 1. The last step still moves the weights."""
        if self.schedule == "inverse_sqrt":
            flat = max(self.warmup_steps, 1)
            return math.sqrt(flat / max(step, flat))
        left = max(total_steps - step + 1, 0) / total_steps
        decay = {
            "constant": 1.0,
            "linear": left,
            "cosine": (1 - math.cos(math.pi * left)) / 2,
            "trapezoid": min(1.0, 2 * left),
        }[self.schedule]
        return decay * min(1.0, step / max(self.warmup_steps, 1))
