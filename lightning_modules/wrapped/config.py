"""The settings of a wrapped model. Imports no torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lightning_modules.architectures import counts
from lightning_modules.architectures.config import ModelConfig
from lightning_modules.vocabulary import Rows
from lightning_modules.wrapped.framing import ABSENT, Framing

_LOCATIONS = {
    "encoder_decoder": "wrapped.generating:WrappedEncoderDecoder",
    "decoder_only": "wrapped.generating:WrappedDecoder",
    "encoder_only": "wrapped.encoder:WrappedEncoder",
}


@dataclass(frozen=True)
class Wrapping:
    definition: Mapping[str, Any]
    """The model's config.json."""
    framing: Framing
    rows: int
    parameters: int
    positions: int | None
    """The longest sequence that it can read, where it has a limit."""
    dropout: float
    """The highest of its own rates."""

    @classmethod
    def from_json(cls, text: str) -> "Wrapping":
        fields = json.loads(text)
        return cls(**fields | {"framing": Framing.from_json(fields["framing"])})


@dataclass(frozen=True)
class WrappedConfig(ModelConfig):
    """The sizes only serve to estimate its cost."""

    wrapped: str = ""
    """A `Wrapping`, as JSON."""

    @cached_property
    def wrapping(self) -> Wrapping:
        return Wrapping.from_json(self.wrapped)

    @property
    def location(self) -> str:
        return _LOCATIONS[self.architecture]

    def rows(self, vocabulary_size: int, source_vocabulary_size: int | None = None) -> Rows:
        return Rows.of(self.wrapping.rows + self.wrapping.framing.special.count(ABSENT))

    def parameter_count(self, rows: int | Rows, adapter_size: int | None = None) -> int:
        size = adapter_size or self.adapters
        in_adapters = counts.transformer_parameters(self, size) - counts.transformer_parameters(self, None)
        return self.wrapping.parameters + in_adapters


def model_config(keywords: Mapping[str, Any]) -> ModelConfig:
    return WrappedConfig(**keywords) if "wrapped" in keywords else ModelConfig(**keywords)
