"""Attention weights as grids that a browser can draw, however long the texts and large the model."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_COLUMNS = 512
_MOST_FOLDED_CELLS = 2_500
_LONGEST_LABEL = 24


class Token(NamedTuple):
    text: str
    is_unknown: bool = False
    """A word of the input that the vocabulary lacks."""

    @property
    def label(self) -> str:
        """With white space and control characters made visible."""
        return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in self.text.replace(" ", "␣"))


class HeatMap(NamedTuple):
    title: str
    rows: list[Token]
    columns: list[Token]
    weights: list[list[float]]
    peak: float
    tokens_in_a_row: int
    tokens_in_a_column: int


class Attention(NamedTuple):
    """From the output's tokens to the input's."""

    weights_LHTS: NDArray[Any]
    outputs: Sequence[Token]
    inputs: Sequence[Token]

    def first_map(self, cells: int) -> HeatMap:
        return self._map(len(self.weights_LHTS) - 1, None, cells)

    def other_maps(self, cells: int) -> tuple[dict[int, list[HeatMap]], int]:
        """By layer, from the last, and the number that found no room. Layers' means come before single heads."""
        layers, heads = self.weights_LHTS.shape[:2]
        wanted: list[tuple[int, int | None]] = [(layer, None) for layer in reversed(range(layers - 1))]
        wanted += [(layer, head) for layer in reversed(range(layers)) for head in range(heads) if heads > 1]
        sample = self.first_map(_MOST_FOLDED_CELLS)
        room = cells // ((len(sample.rows) + 2) * (len(sample.columns) + 2))  # with their labels
        by_layer: dict[int, list[HeatMap]] = {}
        for layer, head in wanted[:room]:
            by_layer.setdefault(layer + 1, []).append(self._map(layer, head, _MOST_FOLDED_CELLS))
        return dict(sorted(by_layer.items(), reverse=True)), len(wanted[room:])

    def _map(self, layer: int, head: int | None, cells: int) -> HeatMap:
        """Neighbours share a column by their sum and a row by their mean, so a row keeps its total."""
        layers, heads, height, width = self.weights_LHTS.shape
        weights_TS = self.weights_LHTS[layer].mean(0) if head is None else self.weights_LHTS[layer, head]
        in_row = math.ceil(height / max(math.isqrt(cells), cells // width))
        row_starts = np.arange(0, height, in_row)
        in_column = math.ceil(width / min(_MOST_COLUMNS, cells // len(row_starts)))
        sums = np.add.reduceat(np.add.reduceat(weights_TS, np.arange(0, width, in_column), axis=1), row_starts)
        weights = sums / np.diff([*row_starts, height])[:, None]
        which = f"mean of {heads} heads" if head is None else f"head {head + 1}"
        title = f"Layer {layer + 1} of {layers}" + f", {which}" * (heads > 1) if layers * heads > 1 else "Attention"
        rows, columns = _joined(self.outputs, in_row), _joined(self.inputs, in_column)
        return HeatMap(title, rows, columns, weights.tolist(), float(weights.max()), in_row, in_column)


def _joined(tokens: Sequence[Token], size: int) -> list[Token]:
    joined = []
    for start in range(0, len(tokens), size):
        text = "·".join(token.label for token in tokens[start : start + size])
        text = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
        joined.append(Token(text, size == 1 and tokens[start].is_unknown))
    return joined
