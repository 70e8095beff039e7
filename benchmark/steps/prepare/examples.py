"""A task's split as tokens, with the texts beside them."""

import json
import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import attrgetter
from typing import Literal, cast

from benchmark.canonical import UNHASHED
from benchmark.data.conversations import ASSISTANT, Conversation, Message
from benchmark.data.token_store import StoredTokens, write_tokens
from benchmark.data.tokenizers.base import Tokenizer
from benchmark.data.tokenizers.subwords import load_tokenizer
from benchmark.errors import InputError, blamed_on
from benchmark.steps.sampling import LONGEST_CHOICES, TEXTS
from benchmark.steps.source import Source, SourceSpec
from benchmark.steps.step import Job, Result, Spec, Step
from benchmark.tasks import templates
from benchmark.tasks.examples import Example
from benchmark.tasks.kinds import kind_of
from benchmark.tasks.splits import choose_held_out
from benchmark.tasks.task import check_hidden_labels
from benchmark.workspace import Workspace
from lightning_modules.heads import Head

Part = Literal["all", "held_out", "rest"]
"""The last two are of the training split."""

_BATCH = 512
_POOL = 1024


class ExamplesResult(Result):
    """Lengths do not count the end token."""

    examples: int
    mean_input_length: float
    mean_target_length: float
    longest_input: int | None = None
    longest_target: int | None = None
    input_length_deviation: float | None = None
    target_length_deviation: float | None = None
    shots_left_out: int | None = None
    shortened: int | None = None
    """Conversations that lost their oldest turns."""
    what_is_left: str | None = None
    """A hash of a corpus's documents as the tokenizer keeps them, if it loses enough to flatter a likelihood."""


@dataclass(frozen=True)
class ShotsSpec:
    source: SourceSpec
    count: int
    input_length: int


class ExamplesSpec(Spec[ExamplesResult]):
    action, version, result_type, cleaned_as = "examples", 2, ExamplesResult, "prepared data"

    source: SourceSpec
    part: Part
    training: bool = False
    """Its preprocessor makes other examples for training than for scoring."""
    shots: ShotsSpec | None = None
    conversation_length: int | None = None
    """A long input loses its tail, which is the question. So a conversation first loses turns until it fits this."""
    head: Head | None = None
    is_short: bool = field(default=False, metadata=UNHASHED)
    """It is known to be of a sentence or two, and a label."""
    metrics_of_classes: Sequence[str] = field(default=(), metadata=UNHASHED)
    """For data on the hub, in which planning cannot look for hidden labels."""

    def run(self, job: Job) -> ExamplesResult:
        tokenizer, source = load_tokenizer(job.input("tokenizer")), Source(job, self.source)
        head, shots, shortened = self.head, self._shots(job, tokenizer), 0
        with (
            blamed_on(source.place),
            write_tokens(job.folder, "inputs") as inputs,
            write_tokens(job.folder, "targets") as targets,
            write_tokens(job.folder, LONGEST_CHOICES) if source.template.choices else nullcontext() as longest_choices,
            (job.folder / TEXTS).open("w", encoding="utf-8") as texts,
        ):
            check_hidden_labels(self.metrics_of_classes, source.targets)
            rows = _part(source, self.part, self.training)
            examples = ((row, shots.before(each) if shots else each) for row, each in rows)
            while batch := list(islice(examples, _BATCH)):
                encoded = self._encoded(batch, tokenizer)
                for (row, whole), (example, (input, target)) in zip(batch, encoded, strict=True):
                    shortened += example.input != whole.input
                    inputs.add(input)
                    targets.add(kind_of(head).targets(head, example, tokenizer.source or tokenizer) if head else target)
                    line = {"id": row, "input": example.input, "references": example.references, **example.extras}
                    line |= {"cluster": example.group} if source.template.group else {}
                    line |= {"plain": example.plain} if example.plain != example.input else {}
                    line |= {"target": example.target} if example.target != example.references[0] else {}
                    if longest_choices:
                        longest_choices.add(_longest_choice(example, tokenizer))
                        line["choices"] = example.choices
                    texts.write(json.dumps(line) + "\n")
            source.check_unchanged()
            if not inputs.sequences:
                raise InputError("none of its rows can be trained on. Add examples.")
        of_inputs, of_targets = (StoredTokens(job.folder, side).lengths() for side in ("inputs", "targets"))
        return ExamplesResult(
            examples=inputs.sequences,
            mean_input_length=inputs.tokens / inputs.sequences,
            mean_target_length=targets.tokens / targets.sequences,
            longest_input=int(of_inputs.max()),
            longest_target=int(of_targets.max()),
            input_length_deviation=float(of_inputs.std()),
            target_length_deviation=float(of_targets.std()),
            shots_left_out=shots.left_out if shots else None,
            shortened=shortened or None,
        )

    def _encoded(
        self, batch: list[tuple[int, Example]], tokenizer: Tokenizer
    ) -> Iterator[tuple[Example, tuple[list[int], list[int]]]]:
        if not (room := self.conversation_length):
            examples = [each for _, each in batch]
            pairs = tokenizer.encode_pairs([each.input for each in examples], [each.target for each in examples])
            yield from zip(examples, pairs, strict=True)
            return
        for _, example in batch:
            with blamed_on(example.place):
                example = example._replace(input=within(example.input, tokenizer, room))
                (pair,) = tokenizer.encode_pairs([example.input], [example.target])
            yield example, pair

    def _shots(self, job: Job, tokenizer: Tokenizer) -> "Shots | None":
        if not self.shots:
            return None
        source = Source(job, self.shots.source)
        with blamed_on(source.place):
            # Held-out examples choose checkpoints, so no prompt may show them solved.
            solved = (example for _, example in _part(source, "all" if self.part == "all" else "rest", True))
            shots = Shots(solved, tokenizer, self.shots.count, self.shots.input_length)
            source.check_unchanged()
        return shots


def within(input: str, tokenizer: Tokenizer, length: int) -> str:
    """A conversation without the turns that do not fit. Any other input stays as it is."""
    if isinstance(input, Conversation):
        return input.shortened(lambda text: tokenizer.input_length(text) < length)
    return input


def _longest_choice(example: Example, tokenizer: Tokenizer) -> list[int]:
    """With or without the space before it, since the model decides which is scored."""
    encoded = tokenizer.encode([*example.choices, *(f" {choice}" for choice in example.choices)])
    for choice in (choice for choice, ids in zip(example.choices, encoded, strict=False) if not ids):
        raise InputError(
            f"the tokenizer drops all of the choice {choice[:80]!r}, so it would always be the likeliest. "
            "Correct its row, or use another tokenizer."
        )
    return max(encoded, key=len)


def typical_lengths(
    examples: Step[ExamplesSpec] | None, workspace: Workspace, input_limit: int, target_limit: int
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Of the inputs and of the targets, the usual length and the longest. Unknown examples count as full."""

    def side(limit: int, mean: float, deviation: float | None, longest: int | None) -> tuple[float, float]:
        """Few batches have a mean of a deviation above the data's."""
        top = min((longest or limit) + 1, limit)
        return min(mean + (mean if deviation is None else deviation) + 1, top), top

    if found := examples and examples.result(workspace):
        return (
            side(input_limit, found.mean_input_length, found.input_length_deviation, found.longest_input),
            side(target_limit, found.mean_target_length, found.target_length_deviation, found.longest_target),
        )
    input, target = (128, 8) if examples and examples.spec.is_short else (input_limit, target_limit)
    return side(input_limit, input, 0, None), side(target_limit, target, 0, None)


class Shots:
    """Each input gets its own draw, which is the same for every arm, seed and phrasing."""

    def __init__(self, training: Iterable[Example], tokenizer: Tokenizer, count: int, input_length: int) -> None:
        self._tokenizer, self._count, self._input_length = tokenizer, count, input_length
        self._pool: list[Example] = []
        rng = random.Random(0)  # whose random() Python keeps the same in every version
        for seen, example in enumerate(training):
            place = seen if seen < _POOL else int(rng.random() * (seen + 1))
            if place < _POOL:
                self._pool[place : place + 1] = [example]
        self.left_out = 0

    def before(self, example: Example) -> Example:
        """A long input loses its tail, which is the question. So shots that do not fit are left out."""
        rng = random.Random(zlib.crc32(example.plain.encode()))
        shots: dict[int, Example] = {}
        for _ in range(20 * self._count):
            shot = self._pool[place := int(rng.random() * len(self._pool))]
            if len(shots) < self._count and shot.group != example.group and shot.plain != example.plain:
                shots[place] = shot
        solved = list(shots.values())
        with blamed_on(example.place) if example.place else nullcontext():
            while solved and self._tokenizer.input_length(_after(solved, example)) >= self._input_length:
                solved.pop()
        self.left_out += self._count - len(solved)
        return example._replace(input=_after(solved, example))


def _after(shots: Sequence[Example], example: Example) -> str:
    """In a conversation, shots are earlier turns."""
    if isinstance(example.input, Conversation):
        turns = ([*cast(Conversation, shot.input).messages, Message(ASSISTANT, shot.target)] for shot in shots)
        return example.input.after([message for own in turns for message in own])
    gap = " " if example.choices else "\n"
    solved = [f"{templates.fill(example.template, shot.values)}{gap}{shot.target}" for shot in shots]
    return "\n\n".join([*solved, example.input])


def _part(source: Source, part: Part, training: bool) -> Iterator[tuple[int, Example]]:
    numbered = source.numbered_examples(training=training)
    if part == "all":
        return numbered

    def candidates() -> Iterator[Example]:
        """The same in every stage, so that none trains on what another holds out."""
        return (example for _, example in source.numbered_examples(training=True, in_mixture=False))

    group_of, has_groups = attrgetter("group"), bool(source.template.group)
    if has_groups and source.spec.without and _has_one(map(group_of, candidates())):
        group_of, has_groups = attrgetter("plain"), False  # leaks took its other groups
    is_held_out = choose_held_out(map(group_of, candidates()), count_repeats=has_groups)
    return (item for item in numbered if is_held_out(group_of(item[1])) == (part == "held_out"))


def _has_one(groups: Iterable[str]) -> bool:
    return len(list(islice(groupby(groups), 2))) == 1
