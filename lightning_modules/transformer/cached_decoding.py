"""Decoding that runs each token through the stack once."""

from typing import cast

import torch.nn.functional as F
from torch import Tensor

from lightning_modules.transformer.attention import Past
from lightning_modules.transformer.embedding import TokenEmbedding
from lightning_modules.transformer.layout import NO_EXAMPLE, Layout
from lightning_modules.transformer.stack import Memory, Stack


class CachedDecoding:
    """Reads a prompt, one example a row and padded on the left, then takes a token at a time."""

    def __init__(
        self,
        embedding: TokenEmbedding,
        stack: Stack,
        prompt_N: Tensor,
        layout: Layout,
        visible_RLL: Tensor,
        memory: Memory | None = None,
    ) -> None:
        self._embedding, self._stack, self._memory = embedding, stack, memory
        self._pasts = [Past() for _ in stack.self_attention]
        self._real_BS = layout.examples_RL != NO_EXAMPLE
        self._latest_BV, self._kept_rows = self._read(prompt_N, layout, visible_RLL), cast(Tensor | None, None)

    @property
    def logits_BV(self) -> Tensor:
        return self._latest_BV if self._kept_rows is None else self._latest_BV[self._kept_rows]

    def advance(self, tokens_B: Tensor) -> None:
        self._real_BS = F.pad(self._real_BS, (0, 1), value=True)
        layout = Layout.one_token_rows(len(tokens_B), tokens_B.device)
        self._latest_BV, self._kept_rows = self._read(tokens_B, layout, self._real_BS[:, None, :]), None

    def keep(self, rows: Tensor) -> None:
        for past in self._pasts:
            past.keep(rows)
        if self._memory is not None:
            self._memory = _shared(self._memory, rows // (len(self._real_BS) // len(self._memory.mask_R1TS)))
        self._real_BS = self._real_BS[rows]
        self._kept_rows = rows if self._kept_rows is None else self._kept_rows[rows]

    def _read(self, tokens_N: Tensor, layout: Layout, visible_RTS: Tensor) -> Tensor:
        hidden_ND = self._stack(self._embedding(tokens_N), layout, visible_RTS, self._memory, self._pasts)
        return self._embedding.logits(layout.to_rows(hidden_ND)[:, -1])


def _shared(memory: Memory, wanted_B: Tensor) -> Memory:
    """The wanted rows. Where they come in runs of one length, as beams do, a run's row is kept once."""
    distinct, runs = wanted_B.unique_consecutive(return_counts=True)
    if len(runs.unique()) > 1:
        return memory.rows(wanted_B)
    is_unchanged = distinct.tolist() == list(range(len(memory.mask_R1TS)))
    return memory if is_unchanged else memory.rows(distinct)
