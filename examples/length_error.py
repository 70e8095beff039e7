"""A metric: `metrics: [{name: length_error.py:LengthError, unit: characters}]`."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal


@dataclass(frozen=True)
class LengthError:
    """By how much an output is longer or shorter than its nearest reference, on average."""

    unit: Literal["words", "characters"] = "words"
    lower_is_better = True

    def __call__(self, predictions: list[str], references: list[list[str]]) -> float:
        return fmean(
            min(abs(self._length(prediction) - self._length(reference)) for reference in own)
            for prediction, own in zip(predictions, references, strict=True)
        )

    def _length(self, text: str) -> int:
        return len(text.split() if self.unit == "words" else text)
