"""For `init --model`: an input that a released model can follow, a budget that suits the data, and the arms."""

import math
from collections.abc import Sequence
from pathlib import Path

from benchmark.data.pretrained_model import PretrainedModel, find_pretrained
from benchmark.data.spelling import as_number
from benchmark.errors import InputError, blamed_on
from benchmark.init.guess import DataFlags, Guess
from benchmark.init.names import plain
from benchmark.init.sample import Column
from benchmark.tasks import templates

BATCH_SIZE = 16
_FEWEST_EXAMPLES, _MOST_EXAMPLES, _MOST_EPOCHS = 1280, 16_000, 10
_MOST_NAMED = 30  # labels in an instruction


def find_model(name: str) -> PretrainedModel:
    with blamed_on("--model"):
        return find_pretrained(name.strip(), Path.cwd())


def is_encoder(model: PretrainedModel) -> bool:
    return dict(model.sizes).get("architecture") == "encoder_only"


def arms(model: PretrainedModel) -> str:
    top, lora = "arms:  # what differs; the first is the baseline\n", "  lora: {finetune.method: lora}\n"
    if is_encoder(model):
        return f"{top}  full: {{}}  # an encoder's head starts at random, so it has no zero-shot arm\n{lora}"
    return f"{top}  zero_shot: {{finetune: null}}\n{lora}  full: {{}}\n"


def steps_for(examples: float) -> int:
    """One pass, with more over a small file and less over a large one."""
    seen = min(max(examples, min(_FEWEST_EXAMPLES, _MOST_EPOCHS * examples)), _MOST_EXAMPLES)
    return math.ceil(seen / BATCH_SIZE)


def instruct(guess: Guess, flags: DataFlags) -> None:
    """Puts the task in plain words. A template that the user has given stays as it is."""
    labels = guess.keys.get("labels", ())
    if labels and all(as_number(label) is not None for label in labels) and not _is_rating(guess):
        is_from_zero = list(map(as_number, labels)) == list(range(len(labels)))
        advice = "Give their words from 0 up, as in --labels negative,positive"
        guess.warnings.append(
            "the labels are bare numbers, whose meaning a model cannot know before it is fine-tuned, so zero_shot "
            f"will be near chance. {advice if is_from_zero else 'Write their words in the data'}."
        )
    if guess.shape in ("conversations", "instructions", "translation") or any("{" in text for text in flags.inputs):
        return
    guess.set("input", _instruction(guess, labels), "an instruction for zero_shot. Say more exactly what you want")


def require_head(has_head: bool, name: str) -> None:
    if not has_head:
        raise InputError(
            f'--model: "{name}" is an encoder, which writes no text. It takes labels, numbers on a scale, entities, '
            "or answers that are a part of the input. Name a model that generates, such as google/flan-t5-small."
        )


def _is_rating(guess: Guess) -> bool:
    return bool(guess.target and guess.target.role == "score")


def _instruction(guess: Guess, labels: Sequence[str]) -> str:
    assert guess.target
    if guess.shape == "entities":
        task = f'List each entity of the type {_either(guess.keys["entities"])} as "type: words; type: words"'
        return f'{task}, or say "none".\nText: {{text}}\nEntities:'
    # The question comes last, next to its answer.
    lines = [f"{_spoken(each).capitalize()}: {{{each.name}}}" for each in sorted(guess.inputs, key=_is_question)]
    asked = _spoken(guess.target)
    if guess.shape == "choices":
        options = guess.keys["choices"]
        # Among distractors, the right option always has the same place.
        is_shown = isinstance(options, list) and guess.keys["target"] not in options and len(options) > 1
        is_shown = is_shown and all(templates.columns(option) for option in options)
        return "\n".join(
            [*lines, *(["Options:", *(f"- {option}" for option in options)] if is_shown else []), "Answer:"]
        )
    if labels and len(labels) <= _MOST_NAMED:
        is_answer = guess.target.role == "answer" or any(map(_is_question, guess.inputs))
        subject = "the answer" if is_answer else "this" if guess.target.role in ("label", "output") else f"the {asked}"
        return "\n".join([*lines, f"Is {subject} {_either(labels)}?", "Answer:"])
    if guess.shape == "questions":
        return "\n".join(["Answer the question.", *lines, "Answer:"])
    is_short = 3 * sum(map(len, guess.target.texts)) < sum(len(text) for each in guess.inputs for text in each.texts)
    if asked in ("summary", "highlights") or (asked == "target" and is_short and "chrf" in guess.keys["metrics"]):
        return "\n".join(["Summarize this.", *lines, "Summary:"])
    is_number = "pearson" in guess.keys["metrics"]
    return "\n".join([f"Give the {asked}{', as a number' * is_number}.", *lines, f"{asked.capitalize()}:"])


def _is_question(column: Column) -> bool:
    return column.role == "question" and not plain(column.name)[-1].isdigit()


def _spoken(column: Column) -> str:
    return plain(column.name).replace("_", " ") or "text"


def _either(words: Sequence[str]) -> str:
    *others, last = (word.replace("{", "{{").replace("}", "}}") for word in words)
    return f"{', '.join(others)} or {last}" if others else last
