"""Decoding that runs each token through the stack once."""

import torch.nn.functional as F
from torch import Tensor

from lightning_modules.transformer.embedding import TokenEmbedding
from lightning_modules.transformer.layout import NO_EXAMPLE, Layout
from lightning_modules.transformer.stack import Cache, Memory, Stack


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
        self._cache: Cache = {}
        self._real_BS = layout.examples_RL != NO_EXAMPLE
        self.logits_BV = self._read(prompt_N, layout, visible_RLL)

    def advance(self, tokens_B: Tensor) -> None:
        self._real_BS = F.pad(self._real_BS, (0, 1), value=True)
        layout = Layout.one_token_rows(len(tokens_B), tokens_B.device)
        self.logits_BV = self._read(tokens_B, layout, self._real_BS[:, None, :])

    def keep(self, rows: Tensor) -> None:
        self._cache = {layer: seen.rows(rows) for layer, seen in self._cache.items()}
        self._memory = None if self._memory is None else self._memory.rows(rows)
        self._real_BS = self._real_BS[rows]
        self.logits_BV = self.logits_BV[rows]

    def _read(self, tokens_N: Tensor, layout: Layout, visible_RTS: Tensor) -> Tensor:
        hidden_ND = self._stack(self._embedding(tokens_N), layout, visible_RTS, self._memory, self._cache)
        return self._embedding.logits(layout.to_rows(hidden_ND)[:, -1])
