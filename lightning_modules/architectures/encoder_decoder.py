"""T5's baseline: a fully visible encoder, and a causal decoder that attends to it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_modules.architectures.architecture import Decoding, Explanation, Visibility
from lightning_modules.architectures.config import ModelConfig
from lightning_modules.architectures.transformer import Transformer
from lightning_modules.objectives.objective import Pair
from lightning_modules.transformer.attention import watching
from lightning_modules.transformer.cached_decoding import CachedDecoding
from lightning_modules.transformer.layout import Layout, fed_after, flatten, lay_out
from lightning_modules.transformer.stack import Memory, Stack
from lightning_modules.vocabulary import PAD, Rows, Tokens, with_eos


class EncoderDecoderBatch(NamedTuple):
    source_M: Tensor
    source_layout: Layout
    fed_N: Tensor
    target_layout: Layout
    labels_N: Tensor

    def feeding(self, written_N: Tensor) -> "EncoderDecoderBatch":
        return self._replace(fed_N=fed_after(written_N, self.labels_N))


class EncoderDecoder(Transformer):
    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__(config, rows)
        self.encoder = Stack(config, config.encoder_depth, two_way=True)
        self.decoder = Stack(config, config.decoder_depth, two_way=False, cross_attention=True)
        if config.share_stacks:
            self.encoder.share_weights_of(self.decoder)

    def collate(self, pairs: Sequence[Pair], pack: bool = True) -> EncoderDecoderBatch:
        sources = [with_eos(pair.inputs) for pair in pairs]
        targets = [with_eos(pair.targets) for pair in pairs]
        source_layout, target_layout = lay_out(sources, targets, pack=pack)
        labels_N = flatten(targets)
        fed_N = fed_after(labels_N, labels_N)
        return EncoderDecoderBatch(flatten(sources), source_layout, fed_N, target_layout, labels_N)

    def hidden_states(self, batch: EncoderDecoderBatch) -> Tensor:
        layout = batch.target_layout
        memory = self._encode(batch.source_M, batch.source_layout, readers=layout)
        return self.decoder(self.embedding(batch.fed_N), layout, layout.causal(), memory)

    def start_decoding(self, inputs: Sequence[Tokens]) -> Decoding:
        device = self.embedding.table.weight.device
        sources = [with_eos(tokens) for tokens in inputs]
        (source_layout,) = lay_out(sources, pack=False)
        layout = Layout.one_token_rows(len(inputs), device)
        memory = self._encode(flatten(sources).to(device), source_layout.to(device), readers=layout)
        start_B = torch.full((len(inputs),), PAD, device=device)
        return CachedDecoding(self.embedding, self.decoder, start_B, layout, layout.causal(), memory)

    def explain(self, batch: EncoderDecoderBatch) -> Explanation:
        with watching(self.decoder.cross_attention) as layers:
            self.hidden_states(batch)
        return Explanation(torch.cat(layers))

    def visibility(self, batch: EncoderDecoderBatch) -> Visibility:
        source, target = batch.source_layout, batch.target_layout
        visible_LL = torch.block_diag(self.encoder.visible_to_encoder(source)[0], target.causal()[0])
        visible_LL[len(batch.source_M) :, : len(batch.source_M)] = self._across(source, target)[0]
        return Visibility(torch.cat([batch.source_M, batch.fed_N]), visible_LL)

    def _encode(self, source_M: Tensor, layout: Layout, readers: Layout) -> Memory:
        hidden_MD = self.encoder.encode(self.embedding.of_source(source_M), layout)
        return self.decoder.remember(hidden_MD, layout, self._across(layout, readers))

    def _across(self, source: Layout, readers: Layout) -> Tensor:
        visible_RTS = readers.same_example(source)
        if self.config.cross_attention == "first":
            visible_RTS &= visible_RTS.cumsum(-1) == 1
        return visible_RTS
