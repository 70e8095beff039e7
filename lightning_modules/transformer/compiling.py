"""`torch.compile` for one layer at a time, so that all layers, arms and seeds of a size share what it builds."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.kernels.products import round_rows
from lightning_modules.transformer.layout import NO_EXAMPLE, Layout

BACKEND = "inductor"
MOST_VARIANTS = 256  # past its limit, torch would stop compiling, and a resumed run would round otherwise


@cache
def compiled(layer: Callable[..., Tensor], shapes: str) -> Callable[..., Tensor]:
    function = torch.compile(layer, dynamic=shapes == "dynamic", backend=BACKEND)

    def call(*arguments: Any) -> Tensor:
        with torch._dynamo.config.patch(recompile_limit=MOST_VARIANTS):
            return function(*arguments)

    return call


def rounded_layout(layout: Layout) -> Layout:
    """With padding on the right and below, so that few shapes occur."""
    (rows, width), device = layout.examples_RL.shape, layout.examples_RL.device
    slots_N = torch.arange(rows * width, device=device) if layout.slots_N is None else layout.slots_N
    spare = _spare_slots(width)
    examples_RL = F.pad(layout.examples_RL, (0, spare, 0, _spare_rows(rows)), value=NO_EXAMPLE)
    return Layout(examples_RL, slots_N + slots_N // width * spare)


def rounded_mask(visible_RTS: Tensor) -> Tensor:
    rows, queries, keys = visible_RTS.shape
    return F.pad(visible_RTS, (0, _spare_slots(keys), 0, _spare_slots(queries), 0, _spare_rows(rows)))


def _spare_slots(width: int) -> int:
    """Attention takes care with a single key, so that must stay one."""
    return round_rows(width) - width if width > 1 else 0


def _spare_rows(rows: int) -> int:
    return round_rows(rows, least_step=1) - rows
