"""A predict step's model, tried on texts that are in no data set."""

from collections.abc import Sequence
from functools import partial
from pickle import UnpicklingError
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning.utilities import move_data_to_device

from benchmark.data.tokenizers.base import Tokenizer
from benchmark.data.tokenizers.subwords import ByteTokenizer
from benchmark.errors import InputError, StepError, first_line
from benchmark.report.explanation import Explanation, Token
from benchmark.steps.devices import claim_device
from benchmark.steps.evaluator import Output, load_predictor
from benchmark.steps.predict import PredictSpec
from benchmark.steps.prepare.examples import within
from benchmark.steps.step import Job
from lightning_modules.architectures.architecture import Architecture
from lightning_modules.data.sources import Examples
from lightning_modules.decoding.ensemble import Ensemble
from lightning_modules.objectives.objective import Pair
from lightning_modules.vocabulary import PAD, Tokens, with_eos


class Generated(NamedTuple):
    input: str
    prediction: str
    read: Tokens
    """The part of the input that the model read."""
    lost_tokens: int
    output: Output
    lost_turns: bool = False

    @property
    def is_cut(self) -> bool:
        return self.lost_turns or self.lost_tokens > 0


class Generation:
    def __init__(self, job: Job[PredictSpec], set: int) -> None:
        part, self._device = job.spec.sets[set], claim_device(job)
        try:
            self.tokenizer = job.spec.tokenizer(job.input("tokenizer"))
            self._model = load_predictor(job, job.spec, job.spec.heads, self.tokenizer, self._device, part.task)
        except (OSError, EOFError, RuntimeError, UnpicklingError, ValueError) as error:
            cause = first_line(error)
            raise InputError(f"the model in {job.root} cannot be loaded: {cause}. Check its files.") from error
        self._evaluator = job.spec.evaluator(part, self.tokenizer)
        members = self._model.members if isinstance(self._model, Ensemble) else [self._model]
        self.models = [cast(Architecture, member) for member in members]
        self.members, self.config = len(members), self.models[0].config

    def answer(self, inputs: Sequence[str]) -> list[Generated]:
        evaluator, found = self._evaluator, {}
        whole, inputs = inputs, [within(text, self.tokenizer, evaluator.input_length) for text in inputs]
        encoded, no_targets = zip(*self.tokenizer.encode_pairs(inputs, [""] * len(inputs)), strict=True)
        examples = Examples(encoded, no_targets, evaluator.input_length)
        for batch in evaluator.batches(np.array([len(tokens) for tokens in encoded])):
            cut = [examples[index].inputs for index in batch]
            outputs = evaluator.in_parts(self._model, cut, partial(evaluator.outputs, self._model))
            for index, read, output in zip(batch, cut, outputs, strict=True):
                input, lost = inputs[index], len(encoded[index]) - len(read)
                found[index] = Generated(
                    input, evaluator.text(output, input), read, lost, output, input != whole[index]
                )
        return [found[index] for index in range(len(inputs))]

    @torch.inference_mode()
    def explain(self, generated: Generated) -> Explanation:
        """The model reads its output again, which gives the attention of the one beam that won."""
        if not self.config.family.generates:
            raise StepError("--explain shows what a decoder attends to, and this model has none. Remove it.")
        tokenizer, model, output = self.tokenizer, self.models[0], generated.output
        size, written = tokenizer.vocabulary.size, np.array(output.tokens, np.int64)
        targets = np.where(written >= size, size - 1 - written, written)  # copies, as a pair holds them
        with self._evaluator.computing(model):
            found = model.explain(move_data_to_device(model.collate([Pair(generated.read, targets)]), self._device))
        # An output that reached its limit wrote no end token, and a single stack reads none after an empty input.
        rows = with_eos(targets) if output.has_ended else targets
        columns = with_eos(generated.read) if len(generated.read) or self.config.encoder_depth else np.array([PAD])
        return Explanation(
            generated.input,
            generated.prediction,
            generated.lost_tokens,
            output.has_ended,
            _named(tokenizer.source or tokenizer, columns, generated.input),
            _named(tokenizer, rows, generated.input),
            None if found.attention_LHTS is None else _array(found.attention_LHTS[:, :, : len(rows)]),
            None if found.p_gen_T is None else _array(found.p_gen_T[: len(rows)]),
        )


def _named(tokenizer: Tokenizer, ids: Tokens, input: str) -> list[Token]:
    names = tokenizer.pieces(ids, input)
    if isinstance(tokenizer, ByteTokenizer):  # a part of a character is no letter
        names = [name if name.isascii() else f"<0x{ord(name):02X}>" for name in names]
    return [Token(name, is_unknown=bool(token < 0)) for name, token in zip(names, ids, strict=True)]


def _array(values: torch.Tensor) -> NDArray[np.float32]:
    return values.float().cpu().numpy()
