"""A model's answer to each example, and its likelihood of the reference, over all ranks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from benchmark.data.base_tokenizer import Tokenizer
from benchmark.experiment.settings import Evaluation
from benchmark.steps import ranks
from benchmark.steps.devices import is_out_of_memory
from benchmark.steps.examples import ScoredExamples
from benchmark.steps.job import StepError
from lightning_modules.beam_search import beam_search
from lightning_modules.data.sources import Examples
from lightning_modules.prediction import Predictor, likelihoods, rank_labels
from lightning_modules.vocabulary import EOS, UNKNOWN, Tokens


class Output(NamedTuple):
    tokens: list[int]
    has_ended: bool
    """With the end token, which `tokens` leaves out."""
    label: str | None = None


@dataclass(frozen=True)
class Answering:
    tokenizer: Tokenizer
    precision: str
    input_length: int
    settings: Evaluation
    ranked: Sequence[str] | None = None
    """Labels to choose among, in place of generating."""
    only_likelihood: bool = False

    def rows(
        self, model: Predictor, scored: ScoredExamples, tell_done: Callable[[int], None] | None = None
    ) -> list[dict[str, Any]]:
        """The lines of a predictions file, on every rank."""
        examples, mine = Examples(scored.inputs, scored.targets, self.input_length), {}
        # Whole batches are dealt to the ranks, so no example is repeated as padding, and each has the same neighbours.
        for batch in self.batches(scored.inputs.lengths())[ranks.RANK :: ranks.WORLD_SIZE]:
            pairs = [examples[index] for index in batch]
            with self.computing(model):
                outputs, found = self.outputs(model, [pair.inputs for pair in pairs]), likelihoods(model, pairs)
            for index, pair, output, likelihood in zip(batch, pairs, outputs, found, strict=True):
                mine[index] = self._answer(output, pair.targets, scored.texts[index]) | likelihood._asdict()
            if tell_done and ranks.RANK == 0:
                tell_done(min(len(mine) * ranks.WORLD_SIZE, len(examples)))
        by_index = {index: found for part in ranks.gathered(mine) for index, found in part.items()}
        return [
            text | by_index[index] | {"bytes": len(text["references"][0].encode())}
            for index, text in enumerate(scored.texts)
        ]

    def batches(self, lengths: NDArray[Any]) -> list[list[int]]:
        """The indices of inputs with these lengths, longest first."""
        by_length, size = np.argsort(-lengths, kind="stable").tolist(), self.settings.batch_size
        return [by_length[start : start + size] for start in range(0, len(by_length), size)]

    @contextmanager
    def computing(self, model: Predictor) -> Iterator[None]:
        """In the step's precision."""
        try:
            with torch.autocast(next(model.parameters()).device.type, torch.bfloat16, enabled=self.precision == "bf16"):
                yield
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                smaller = self.settings.batch_size // 2 or 1
                raise StepError(f"out of memory while predicting. Try --set evaluate.batch_size={smaller}") from error
            raise

    def outputs(self, model: Predictor, inputs: list[Tokens]) -> list[Output]:
        settings, ids = self.settings, self.tokenizer.vocabulary.size
        if self.only_likelihood:
            return [Output([], has_ended=False)] * len(inputs)
        if self.ranked:
            labels = self.tokenizer.encode(self.ranked)
            chosen = rank_labels(model, inputs, [np.array(label, np.int64) for label in labels])
            return [Output(labels[index], has_ended=True, label=self.ranked[index]) for index in chosen]
        written = beam_search(model, inputs, settings.max_length, settings.beams, settings.length_penalty, ids)
        return [Output(tokens, has_ended=len(tokens) < settings.max_length) for tokens in written]

    def text(self, output: Output, input: str) -> str:
        return output.label or self.tokenizer.decode(output.tokens, input)

    def _answer(self, output: Output, target: Tokens, text: dict[str, Any]) -> dict[str, Any]:
        tokenizer = self.tokenizer
        wanted = [*np.where(target < 0, tokenizer.vocabulary.size - 1 - target, target).tolist(), EOS]
        written = zip(output.tokens + [EOS] * output.has_ended, wanted, strict=False)
        unknown = Counter(tokenizer.unknown_words(text["references"][0]))
        copies = (token for token in output.tokens if token >= tokenizer.vocabulary.size)
        return {
            "prediction": self.text(output, text["input"]),
            "matched_tokens": sum(ours == theirs != UNKNOWN for ours, theirs in written),
            "unknown_words": unknown.total(),
            "unknown_words_right": (unknown & Counter(tokenizer.pieces(copies, text["input"]))).total(),
        }
