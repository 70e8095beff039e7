"""A model's answer to each example, and its likelihood of the reference, over all ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from benchmark.data.tokenizer import Tokenizer
from benchmark.experiment.settings import Evaluation
from benchmark.steps import ranks
from benchmark.steps.devices import is_out_of_memory
from benchmark.steps.examples import ScoredExamples
from benchmark.steps.job import StepError
from lightning_modules.beam_search import beam_search
from lightning_modules.data.sources import Examples
from lightning_modules.prediction import Predictor, greedy, likelihoods, rank_labels
from lightning_modules.vocabulary import Tokens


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
        examples, size = Examples(scored.inputs, scored.targets, self.input_length), self.settings.batch_size
        # Whole batches are dealt to the ranks, so no example is repeated as padding, and each has the same neighbours.
        by_length = np.argsort(-scored.inputs.lengths(), kind="stable").tolist()
        batches = [by_length[start : start + size] for start in range(0, len(by_length), size)]
        device, mine = next(model.parameters()).device, {}
        try:
            for batch in batches[ranks.RANK :: ranks.WORLD_SIZE]:
                pairs = [examples[index] for index in batch]
                with torch.autocast(device.type, torch.bfloat16, enabled=self.precision == "bf16"):
                    answers, found = self._answers(model, [pair.inputs for pair in pairs]), likelihoods(model, pairs)
                for index, answer, likelihood in zip(batch, answers, found, strict=True):
                    mine[index] = {"prediction": answer, **likelihood._asdict()}
                if tell_done and ranks.RANK == 0:
                    tell_done(min(len(mine) * ranks.WORLD_SIZE, len(examples)))
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise StepError(
                    f"out of memory while predicting. Try --set evaluate.batch_size={size // 2 or 1}"
                ) from error
            raise
        by_index = {index: found for part in ranks.gathered(mine) for index, found in part.items()}
        return [
            text | by_index[index] | {"bytes": len(text["references"][0].encode())}
            for index, text in enumerate(scored.texts)
        ]

    def _answers(self, model: Predictor, inputs: list[Tokens]) -> list[str]:
        settings, ids = self.settings, self.tokenizer.vocabulary.size
        if self.only_likelihood:
            return [""] * len(inputs)
        if self.ranked:
            labels = [np.array(label, np.int64) for label in self.tokenizer.encode(self.ranked)]
            return [self.ranked[index] for index in rank_labels(model, inputs, labels)]
        if settings.beams > 1:
            outputs = beam_search(model, inputs, settings.max_length, settings.beams, settings.length_penalty, ids)
        else:
            outputs = greedy(model, inputs, settings.max_length, ids)
        return list(map(self.tokenizer.decode, outputs))
