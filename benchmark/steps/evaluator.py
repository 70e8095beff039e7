"""A model's answer to each example, and its likelihood of the reference, over all ranks."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray

from benchmark.data.tokenizers.base import Tokenizer
from benchmark.errors import StepError
from benchmark.settings.sections import Evaluation
from benchmark.steps import ranks
from benchmark.steps.devices import is_out_of_memory
from benchmark.steps.model import Answers, ChoiceFormat, ModelSpec, WeightsResult, WindowSpec
from benchmark.steps.sampling import ScoredExamples
from benchmark.steps.step import Job, series
from benchmark.tasks.choices import encode_continuations
from benchmark.tasks.examples import final_answer
from benchmark.tasks.kinds import kind_of
from lightning_modules.architectures.architecture import without_dropout
from lightning_modules.architectures.encoder import Encoder
from lightning_modules.data.sources import Examples, Sequences
from lightning_modules.decoding.ensemble import Ensemble, Predictor
from lightning_modules.decoding.likelihood import (
    ContextWindow,
    choice_likelihoods,
    likelihoods,
    rank_labels,
    rolling_likelihoods,
)
from lightning_modules.decoding.search import beam_search
from lightning_modules.finetuning.methods import load_weights
from lightning_modules.heads import Head, HeadPair
from lightning_modules.objectives.objective import Pair
from lightning_modules.vocabulary import EOS, UNKNOWN, Tokens


class Output(NamedTuple):
    tokens: list[int]
    has_ended: bool
    """With the end token, which `tokens` leaves out."""
    label: str | None = None


@dataclass(frozen=True)
class Evaluator:
    tokenizer: Tokenizer
    precision: str
    input_length: int
    settings: Evaluation
    ranked: Sequence[str] | None = None
    """Labels to choose among, in place of generating."""
    only_likelihood: bool = False
    after_rationale: bool = False
    window: ContextWindow | None = None

    def rows(
        self, model: Predictor, scored: ScoredExamples, tell_done: Callable[[int], None] | None = None
    ) -> list[dict[str, Any]]:
        """The lines of a predictions file, on every rank."""
        examples, mine = self.examples(scored.inputs, scored.targets), dict[int, Any]()

        def answer(part: list[int]) -> list[dict[str, Any]]:
            return self._answers(model, [examples[at] for at in part], [scored.texts[at] for at in part])

        # Whole batches are dealt to the ranks, so no example is repeated as padding, and each has the same neighbours.
        for batch in self.batches(scored.inputs.lengths())[ranks.RANK :: ranks.WORLD_SIZE]:
            found = self.in_parts(model, batch, answer)
            mine |= dict(zip(batch, found, strict=True))
            if tell_done and ranks.RANK == 0:
                tell_done(min(len(mine) * ranks.WORLD_SIZE, len(examples)))
        by_index = {index: found for part in ranks.gathered(mine) for index, found in part.items()}
        return [
            text
            | by_index[index]
            | {"bytes": text.get("bytes", len(text.get("target", text["references"][0]).encode()))}
            for index, text in enumerate(scored.texts)
        ]

    def examples(self, inputs: Sequences, targets: Sequences) -> Examples:
        return Examples(inputs, targets, self.input_length)

    def count_windowed(self, scored: ScoredExamples) -> int:
        """The examples that are too long to be read at once."""
        pairs = self.examples(scored.inputs, scored.targets)
        return sum(not self.window.holds(pairs[row]) for row in range(len(pairs))) if self.window else 0

    def batches(self, lengths: NDArray[Any]) -> list[list[int]]:
        """The indices of inputs with these lengths, longest first."""
        by_length, size = np.argsort(-lengths, kind="stable").tolist(), self.settings.batch_size
        return [by_length[start : start + size] for start in range(0, len(by_length), size)]

    def computing(self, model: Predictor) -> torch.autocast:
        """In the step's precision."""
        return torch.autocast(next(model.parameters()).device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def in_parts(self, model: Predictor, batch: list[Any], answer: Callable[[list[Any]], list[Any]]) -> list[Any]:
        """A batch that runs out of memory is answered in halves."""
        try:
            with self.computing(model):
                return answer(batch)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise StepError(
                    "out of memory while predicting one example. Lower evaluate.beams or the lengths."
                ) from error
        # Outside the handler, whose traceback holds the tensors.
        middle = len(batch) // 2
        return self.in_parts(model, batch[:middle], answer) + self.in_parts(model, batch[middle:], answer)

    def outputs(self, model: Predictor, inputs: list[Tokens]) -> list[Output]:
        settings, ids = self.settings, self.tokenizer.vocabulary.size
        if self.only_likelihood:
            return [Output([], has_ended=False)] * len(inputs)
        if self.ranked:
            labels = self.tokenizer.encode_labels(self.ranked)
            if len(set(map(tuple, labels))) < len(labels):
                raise StepError(
                    "the tokenizer gives two labels the same ids, so they cannot be ranked. Use other words."
                )
            chosen = rank_labels(model, inputs, [np.array(label, np.int64) for label in labels], self.window)
            return [Output(labels[index], has_ended=True, label=self.ranked[index]) for index in chosen]
        longest = int(settings.max_length)
        written = beam_search(model, inputs, longest, settings.beams, settings.length_penalty, ids)
        return [Output(tokens, has_ended=len(tokens) < longest) for tokens in written]

    def text(self, output: Output, input: str) -> str:
        return output.label or self.tokenizer.decode(output.tokens, input)

    def _answers(self, model: Predictor, pairs: list[Any], texts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        outputs, found = self.outputs(model, [pair.inputs for pair in pairs]), likelihoods(model, pairs, self.window)
        return [
            self._answer(output, pair.targets, text) | likelihood._asdict()
            for output, pair, text, likelihood in zip(outputs, pairs, texts, found, strict=True)
        ]

    def _answer(self, output: Output, target: Tokens, text: dict[str, Any]) -> dict[str, Any]:
        tokenizer = self.tokenizer
        wanted = [*np.where(target < 0, tokenizer.vocabulary.size - 1 - target, target).tolist(), EOS]
        written = zip(output.tokens + [EOS] * output.has_ended, wanted, strict=False)
        unknown = Counter(tokenizer.unknown_words(text["references"][0]))
        copies = (token for token in output.tokens if token >= tokenizer.vocabulary.size)
        said = self.text(output, text["input"])
        return {
            **({"prediction": final_answer(said), "output": said} if self.after_rationale else {"prediction": said}),
            "matched_tokens": sum(ours == theirs != UNKNOWN for ours, theirs in written),
            "unknown_words": unknown.total(),
            "unknown_words_right": (unknown & Counter(tokenizer.pieces(copies, text["input"]))).total(),
        }


@dataclass(frozen=True, kw_only=True)
class HeadEvaluator(Evaluator):
    """An output's tokens are what the head chose. `nll` is the head's loss, which only chooses among checkpoints."""

    head: Head

    def examples(self, inputs: Sequences, targets: Sequences) -> Examples:
        return Examples(inputs, targets, self.input_length, head=self.head)

    def outputs(self, model: Predictor, inputs: list[Tokens]) -> list[Output]:
        pairs = [HeadPair(each, np.zeros(kind_of(self.head).choices(each), np.int64), self.head) for each in inputs]
        return [Output(answer.chosen, has_ended=True) for answer in self._ask(model, pairs)]

    def text(self, output: Output, input: str) -> str:
        return kind_of(self.head).text(self.head, output.tokens, input, self.tokenizer.source or self.tokenizer)

    def _answers(self, model: Predictor, pairs: list[Any], texts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            {"prediction": self.text(Output(chosen, has_ended=True), text["input"]), "nll": loss, "tokens": terms}
            for (chosen, loss, terms), text in zip(self._ask(model, pairs), texts, strict=True)
        ]

    @torch.inference_mode()
    def _ask(self, model: Predictor, pairs: list[HeadPair]) -> list[Any]:
        with without_dropout(model):
            return cast(Encoder, model).answers(pairs)


@dataclass(frozen=True, kw_only=True)
class TextEvaluator(Evaluator):
    """For a corpus's documents."""

    length: int

    def _answers(self, model: Predictor, pairs: list[Any], texts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        found = rolling_likelihoods(model, [pair.targets for pair in pairs], self.length)
        return [{"prediction": "", **each._asdict()} for each in found]


@dataclass(frozen=True, kw_only=True)
class ChoiceEvaluator(Evaluator):
    """The prediction is an example's likeliest option, and of equal ones the first. `nll` is the right one's."""

    format: ChoiceFormat

    def count_windowed(self, scored: ScoredExamples) -> int:
        if not self.window:
            return 0
        by_example = (self._encoded(text) for text in scored.texts)
        return sum(not self.window.holds(Pair(input, max(options, key=len))) for input, options in by_example)

    def _encoded(self, text: dict[str, Any]) -> tuple[Tokens, list[Tokens]]:
        """Its input, within the input length, and its options."""
        input, choices, room = text["input"], text["choices"], self.input_length - 1
        if self.format == "answer":
            pairs = self.tokenizer.encode_pairs([input] * len(choices), choices)
            read, options = pairs[0][0][:room], [target for _, target in pairs]
        else:
            read, options = encode_continuations(self.tokenizer, input, choices)
            if self.format == "target":
                (read,) = (self.tokenizer.source or self.tokenizer).encode([input.rstrip()])
            read = read[-room:]  # the options go on from its end
        return np.array(read, np.int64), [np.array(option, np.int64) for option in options]

    def _answers(self, model: Predictor, pairs: list[Any], texts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        questions, rows = [self._encoded(text) for text in texts], []
        by_example = choice_likelihoods(
            model, questions, self.window, ends=self.format == "answer", as_one_text=self.format == "continuation"
        )
        for text, found in zip(texts, by_example, strict=True):
            choices, log_likelihoods = text["choices"], [-each.nll for each in found]
            chosen = {"prediction": choices[int(np.argmax(log_likelihoods))], "log_likelihoods": log_likelihoods}
            rows.append(chosen | found[choices.index(text["references"][0])]._asdict())
        return rows


def evaluator_for(
    answers: Answers,
    window: WindowSpec | None,
    tokenizer: Tokenizer,
    precision: str,
    input_length: int,
    settings: Evaluation,
) -> Evaluator:
    if answers.rolling:
        return TextEvaluator(tokenizer, precision, input_length, settings, length=answers.rolling)
    if answers.head:
        return HeadEvaluator(tokenizer, precision, input_length, settings, head=answers.head)
    own = ContextWindow(window.length, window.target_length, bool(window.continues)) if window else None
    if answers.choices:
        if own and answers.choices == "continuation":  # the whole text is a target, also where there is an encoder
            own = ContextWindow(own.target_length or own.length, continues=True)
        return ChoiceEvaluator(tokenizer, precision, input_length, settings, window=own, format=answers.choices)
    return Evaluator(tokenizer, precision, input_length, settings, answers.ranked, False, answers.rationale, own)


def load_predictor(
    job: Job, spec: ModelSpec, heads: Sequence[Head], tokenizer: Tokenizer, device: torch.device, task: int | None
) -> Predictor:
    """The job's models, each with the weights that are best for the task at that place in its mixture."""
    rows, members = spec.model.rows(tokenizer.vocabulary.size, tokenizer.source_size), []
    try:
        for step_id in series(job.inputs, "model"):
            file = job.workspace.step(step_id) / WeightsResult.from_json(job.workspace.result(step_id) or {}).file(task)
            model = spec.model.build(rows, spec.adapter_size, heads)
            load_weights(model, torch.load(file, "cpu", weights_only=True))
            members.append(model.to(device).eval())
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise StepError("out of memory while loading the model. Make it, or its ensemble, smaller.") from error
        raise
    return Ensemble(members) if len(members) > 1 else members[0]
