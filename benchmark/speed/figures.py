"""The models and batches that are timed, and what their rounds come to. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any, NamedTuple

from lightning_modules.config.model import ModelConfig
from lightning_modules.config.optimizer import OptimizerConfig
from lightning_modules.objectives import Objective
from lightning_modules.objectives.spans import ReplaceSpans, SpanCorruption


@dataclass(frozen=True)
class Stage:
    optimizer: OptimizerConfig
    batch_size: int
    input_length: int
    steps: int
    """Those that are timed in one round on a CPU."""
    target_length: int | None = None
    objective: Objective | None = None
    parts: int = 1
    """Gradients accumulate over so many. A GPU takes fewer if both sides fit."""


@dataclass(frozen=True)
class Size:
    name: str
    model: ModelConfig
    vocabulary_size: int
    threads: int
    """What `run` gives such a model, if the machine has them."""
    finetune: Stage
    pretrain: Stage | None = None
    pretrained_model: str | None = None
    """The weights that decode. Without them, the model is trained for it."""


DEMO = Size(
    "demo",
    ModelConfig(layers=2, d_model=64, d_ff=128, heads=4, dropout=0, init="mimetic"),
    vocabulary_size=1152,
    threads=1,
    pretrain=Stage(
        OptimizerConfig("muon", lr=0.01, weight_decay=0.4, embedding_factor=4),
        32,
        32,
        steps=120,
        objective=ReplaceSpans(),
    ),
    finetune=Stage(
        OptimizerConfig("muon", lr=0.025, weight_decay=0.4, embedding_factor=5), 24, 128, steps=100, target_length=64
    ),
)
T5_SMALL = Size(
    "t5-small",
    ModelConfig(layers=6, d_model=512, d_ff=2048, heads=8),
    vocabulary_size=32_100,
    threads=8,
    pretrain=Stage(OptimizerConfig(), 2, 512, steps=2, objective=SpanCorruption()),
    finetune=Stage(OptimizerConfig(lr=1e-3, schedule="constant"), 32, 128, steps=3, target_length=64),
    pretrained_model="google-t5/t5-small",
)
T5_BASE = Size(
    "t5-base",
    ModelConfig(),
    vocabulary_size=32_100,
    threads=16,
    pretrain=Stage(OptimizerConfig(), 128, 512, steps=1, objective=SpanCorruption(), parts=4),
    finetune=replace(T5_SMALL.finetune, batch_size=128),
    pretrained_model="google-t5/t5-base",
)
SIZES = {size.name: size for size in (DEMO, T5_SMALL, T5_BASE)}

_LSTM = ModelConfig("lstm", layers=1, d_model=128, dropout=0, z_loss=0, tie_embeddings=False, output_layer="linear")
COURSE_LSTM = Size(
    "8M",
    _LSTM,
    vocabulary_size=30_522,
    threads=4,
    finetune=Stage(OptimizerConfig("adam", lr=1e-4), 32, 32, steps=10, target_length=32),
)
"""The model of `translation` at the scale `paper`, with one vocabulary for both languages."""


class Unavailable(Exception):
    """A case lacks a package, a model or its data. The message completes "skipped: ..."."""


class Round(NamedTuple):
    value: float
    """In the case's unit."""
    flops_per_second: float | None = None
    """Of the products that the real tokens need."""
    peak_bytes: int | None = None
    outputs: Sequence[Any] = ()
    """What it wrote, or its loss at each step."""


@dataclass(frozen=True)
class Figure:
    name: str
    size: str
    variant: str = ""
    unit: str = ""
    ours: Sequence[Round] = ()
    baseline: Sequence[Round] = ()
    more_is_faster: bool = True
    machine_flops_per_second: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    skipped: str | None = None

    def as_json(self) -> dict[str, Any]:
        """A `ratio` above 1 is in our favour, whatever the unit."""
        named = {"name": self.name, "size": self.size, "variant": self.variant}
        if self.skipped:
            return named | {"reason": self.skipped}
        found = self._side("ours", self.ours) | self._side("baseline", self.baseline)
        ratio = found["ours"] / found["baseline"]
        return named | {"unit": self.unit, "ratio": ratio if self.more_is_faster else 1 / ratio} | found | self.details

    def _side(self, side: str, rounds: Sequence[Round]) -> dict[str, Any]:
        values, machine = [each.value for each in rounds], self.machine_flops_per_second
        rates = [each.flops_per_second for each in rounds if each.flops_per_second]
        return {
            side: median(values),
            f"{side}_range": [min(values), max(values)],
            f"{side}_peak_bytes": max(filter(None, (each.peak_bytes for each in rounds)), default=None),
            f"{side}_matmul_share": median(rates) / machine if rates and machine else None,
        }
