"""The Transformers on our own stack. They share one output layer, a fast loss through it, and ways to fine-tune."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lightning_modules.architectures.architecture import Architecture, Batch, Decoding, Explanation, Visibility
from lightning_modules.config.model import ModelConfig
from lightning_modules.objectives.objective import Pair
from lightning_modules.transformer.blocks.attention import Attention, recording_attention
from lightning_modules.transformer.blocks.embedding import TokenEmbedding
from lightning_modules.transformer.blocks.feed_forward import Adapter, FeedForward
from lightning_modules.transformer.layout import Layout, flatten, lay_out, shift_right
from lightning_modules.transformer.mimetic import start_mimetic
from lightning_modules.transformer.stack import CachedDecoding, Memory, Stack
from lightning_modules.vocabulary import EOS, PAD, Rows, Tokens, with_eos


class TransformerBase(Architecture):
    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__(config)
        self.embedding = TokenEmbedding(config, rows)

    def start_mimetic(self) -> None:
        start_mimetic(self._stacks())

    def add_adapters(self, size: int) -> None:
        for feed_forward in [module for module in self.modules() if isinstance(module, FeedForward)]:
            feed_forward.adapter = Adapter(self.config.d_model, size, self.config.dropout)

    def layer_matrices(self) -> list[nn.Module]:
        sub_layers = [module for module in self.modules() if isinstance(module, Attention | FeedForward)]
        return [child for each in sub_layers for child in each.children() if isinstance(child, nn.Linear)]

    def layers_from_top(self) -> list[list[list[nn.Parameter]]]:
        return [stack.layers_from_top() for stack in self._stacks()]

    def checkpoint_activations(self) -> None:
        for stack in self._stacks():
            stack.recomputes = True

    def compile_layers(self, shapes: str | None) -> bool:
        for stack in self._stacks():
            stack.compiled_shapes = shapes
        for module in self.modules():
            if isinstance(module, Attention | TokenEmbedding):
                module.is_compiled = shapes is not None
        return True

    def _stacks(self) -> list[Stack]:
        return [module for module in self.children() if isinstance(module, Stack)]


class Transformer(TransformerBase):
    """One that generates."""

    @abstractmethod
    def hidden_states(self, batch: Any) -> Tensor:
        """What the output layer reads, for each of `batch.labels_N`."""

    def forward(self, batch: Batch) -> Tensor:
        return self.embedding.logits(self.hidden_states(batch))

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.embedding.loss(self.hidden_states(batch), batch.labels_N, self.config.z_loss)


class EncoderDecoderBatch(NamedTuple):
    source_M: Tensor
    source_layout: Layout
    fed_N: Tensor
    target_layout: Layout
    labels_N: Tensor

    def feeding(self, written_N: Tensor) -> "EncoderDecoderBatch":
        return self._replace(fed_N=shift_right(written_N, self.labels_N))


class EncoderDecoder(Transformer):
    """T5's baseline: a fully visible encoder, and a causal decoder that attends to it."""

    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__(config, rows)
        self.encoder = Stack(config, config.encoder_depth, bidirectional=True)
        self.decoder = Stack(config, config.decoder_depth, bidirectional=False, cross_attention=True)
        if config.share_stacks:
            self.encoder.share_weights_of(self.decoder)

    def collate(self, pairs: Sequence[Pair], pack: bool = True) -> EncoderDecoderBatch:
        sources = [with_eos(pair.inputs) for pair in pairs]
        targets = [with_eos(pair.targets) for pair in pairs]
        source_layout, target_layout = lay_out(sources, targets, pack=pack)
        labels_N = flatten(targets)
        fed_N = shift_right(labels_N, labels_N)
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
        with recording_attention(self.decoder.cross_attention) as layers:
            self.hidden_states(batch)
        return Explanation(torch.cat(layers))

    def visibility(self, batch: EncoderDecoderBatch) -> Visibility:
        source, target = batch.source_layout, batch.target_layout
        visible_LL = torch.block_diag(self.encoder.visible_to_encoder(source)[0], target.causal()[0])
        visible_LL[len(batch.source_M) :, : len(batch.source_M)] = self._across(source, target)[0]
        return Visibility(torch.cat([batch.source_M, batch.fed_N]), visible_LL)

    def _encode(self, source_M: Tensor, layout: Layout, readers: Layout) -> Memory:
        hidden_MD = self.encoder.encode(self.embedding.of_source(source_M), layout)
        return self.decoder.memory_of(hidden_MD, layout, self._across(layout, readers))

    def _across(self, source: Layout, readers: Layout) -> Tensor:
        visible_RTS = readers.same_example(source)
        if self.config.cross_attention == "first":
            visible_RTS &= visible_RTS.cumsum(-1) == 1
        return visible_RTS


class SingleStackBatch(NamedTuple):
    fed_M: Tensor
    layout: Layout
    in_prefix_M: Tensor
    predicting_N: Tensor
    """The positions that bear loss."""
    labels_N: Tensor

    def feeding(self, written_N: Tensor) -> "SingleStackBatch":
        rewritten_M = self.fed_M.index_copy(0, self.predicting_N, written_N.roll(1))
        return self._replace(fed_M=self.fed_M.where(self.in_prefix_M, rewritten_M))


class DecoderOnly(Transformer):
    """One stack that reads the inputs and goes on with the targets, causal throughout.

    fed     0  a  b  EOS  x  y
    label            x    y  EOS
    prefix  1  1  1  1    0  0
    """

    sees_whole_prefix: ClassVar[bool] = False

    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__(config, rows)
        self.decoder = Stack(config, config.decoder_depth, bidirectional=self.sees_whole_prefix)

    def collate(self, pairs: Sequence[Pair], pack: bool = True) -> SingleStackBatch:
        prefixes = [_prefix(pair.inputs) for pair in pairs]
        fed = [np.concatenate([prefix, pair.targets]) for prefix, pair in zip(prefixes, pairs, strict=True)]
        past_prefix_M = torch.cat(
            [torch.arange(len(tokens)) - len(prefix) for prefix, tokens in zip(prefixes, fed, strict=True)]
        )
        (layout,) = lay_out(fed, pack=pack)
        return SingleStackBatch(
            fed_M=flatten(fed),
            layout=layout,
            in_prefix_M=past_prefix_M < 0,
            predicting_N=(past_prefix_M >= -1).nonzero()[:, 0],
            labels_N=flatten([with_eos(pair.targets) for pair in pairs]),
        )

    def hidden_states(self, batch: SingleStackBatch) -> Tensor:
        visible_RLL = self._visible(batch.layout, batch.in_prefix_M)
        hidden_MD = self.decoder(self.embedding(batch.fed_M), batch.layout, visible_RLL)
        return hidden_MD.index_select(0, batch.predicting_N)

    def start_decoding(self, inputs: Sequence[Tokens]) -> Decoding:
        device = self.embedding.table.weight.device
        prefixes = [_prefix(tokens) for tokens in inputs]
        fed_M = flatten(prefixes).to(device)
        layout = lay_out(prefixes, pack=False)[0].to(device)
        visible_RLL = self._visible(layout, in_prefix_M=fed_M.new_ones(len(fed_M)).bool())
        return CachedDecoding(self.embedding, self.decoder, fed_M, layout, visible_RLL)

    def explain(self, batch: SingleStackBatch) -> Explanation:
        """The rest of each token's attention is on the start token and the output."""
        with recording_attention(self.decoder.self_attention) as layers:
            self.hidden_states(batch)
        prefix = int(batch.in_prefix_M.sum())
        return Explanation(torch.cat(layers)[:, :, batch.predicting_N, min(1, prefix - 1) : prefix])

    def visibility(self, batch: SingleStackBatch) -> Visibility:
        return Visibility(batch.fed_M, self._visible(batch.layout, batch.in_prefix_M)[0])

    def _visible(self, layout: Layout, in_prefix_M: Tensor) -> Tensor:
        if not self.sees_whole_prefix:
            return layout.causal()
        return layout.causal() | (layout.within_example() & layout.to_rows(in_prefix_M)[:, None, :])


class PrefixLanguageModel(DecoderOnly):
    """The prefix is fully visible, and positions are bucketed both ways, as in the paper's code."""

    sees_whole_prefix: ClassVar[bool] = True


def _prefix(inputs: Tokens) -> Tokens:
    """With no inputs, as in plain language modelling, there is no end of inputs to mark."""
    return np.concatenate([[PAD], inputs, [EOS]]) if len(inputs) else np.array([PAD])
