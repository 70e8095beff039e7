"""A task's labels and metrics, from its targets. It reads examples as `run` will, and so finds the bad rows too."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from benchmark.data.entities import OUTSIDE, TAG, tag_names
from benchmark.data.readers.files import Files, records
from benchmark.data.readers.records import file_format
from benchmark.data.spelling import HIDDEN, as_number, caseless_class_of, class_of
from benchmark.errors import InputError
from benchmark.init.guess import DataFlags, Guess
from benchmark.init.sample import LONGEST_CLASS, Column, Limited, word_count
from benchmark.metrics import NEED_NUMBERS
from benchmark.settings.document import UNPRINTABLE
from benchmark.tasks import templates
from benchmark.tasks.examples import Template
from benchmark.tasks.preprocessors import HiddenLabel, tagged_items

_ROWS, _CHARACTERS = 100_000, 100_000_000
_OF_LISTS = 10  # times fewer, since their rows take longer
_MOST_LABELS, _MOST_UNNAMED_LABELS, _MOST_NUMERIC_LABELS = 1000, 100, 20
_LONGEST_LABEL = 100  # characters
_JUDGED = 5000  # different targets
_WITH_COMMA = re.compile(r"[-+]?[\d.]*\d(,\d+)+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_WITH_UNIT = re.compile(r"[$€£¥]? ?[-+]?\d[\d.,]* ?\D{0,6}")
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum)\W*", re.IGNORECASE)
_PLACEHOLDERS = ("-", "?", "n/a", "#n/a", "nan", "null")
_TEXT_METRICS = ["chrf", "bleu", "rougeL"]


def limited(files: Files, template: Template, encoding: str) -> Limited:
    fewer = _OF_LISTS if template.entities or template.messages or template.choices else 1
    return Limited(records(files, template.columns, encoding, template.nested), _ROWS // fewer, _CHARACTERS // fewer)


@dataclass
class Targets:
    """Those of one split, as far as it was read."""

    files: Files
    counts: Counter[str] = field(default_factory=Counter)
    places: dict[str, str] = field(default_factory=dict)
    """Where each first stands."""
    changes: int = 0
    """From one row to the next."""
    is_whole: bool = True


def read_targets(files: Files, template: Template, encoding: str) -> Targets:
    found, rows = Targets(files), limited(files, template, encoding)
    is_table = file_format(files.paths[0]) in ("csv", "tsv", "xlsx") and not (template.entities or template.messages)
    columns, place, target = templates.columns(template.input) if is_table else [], "", ""
    for path, record in rows:
        place = f"{path}:{record.line}"
        inputs = [record.values[column] for column in columns]
        if rows.read == 1 and inputs and not any(map(str.strip, inputs)):
            raise InputError(f"{place}: the first row has no input, and looks like a row of units. Delete it.")
        if (
            inputs
            and _TOTAL.fullmatch(inputs[0].strip())
            and not templates.fill(template.target, record.values).strip()
        ):
            raise _totals(place)
        for example in template.examples([(path, record)], training=False):
            previous, target = target, example.references[0].strip()[: 3 * _LONGEST_LABEL]
            found.counts[target] += 1
            found.places.setdefault(target, place)
            found.changes += target != previous
    found.is_whole = rows.is_whole
    if rows.is_whole and inputs and _is_a_total(inputs, target, found.counts):
        raise _totals(place)
    return found


def _totals(place: str) -> InputError:
    return InputError(f"{place}: this looks like a row of totals, which would count as an example. Delete it.")


def _is_a_total(inputs: list[str], last: str, counts: Counter[str]) -> bool:
    if (number := as_number(last)) is None:
        return False
    is_marked = not any(map(str.strip, inputs)) or any(_TOTAL.fullmatch(each.strip()) for each in inputs)
    others = math.fsum((as_number(target) or 0) * count for target, count in counts.items()) - number
    is_sum = math.isclose(number, others, rel_tol=1e-4)
    return (is_marked and (is_sum or counts[last] == 1)) or (is_sum and counts[last] == 1 and counts.total() > 20)


def guess_scoring(guess: Guess, splits: Sequence[Targets], flags: DataFlags) -> None:
    """`splits` starts with the training data."""
    if guess.shape in ("entities", "choices") or "labels" in guess.keys:
        usual = {"entities": ["entity_f1"], "choices": ["accuracy", "accuracy_per_byte", "choice_probability"]}
        guess.set("metrics", list(flags.metrics or usual.get(guess.shape, ["accuracy", "macro_f1"])))
        return
    for split in splits:
        if all(class_of(target) == HIDDEN for target in split.counts):
            raise InputError(f"{split.files.paths[0]}: {HiddenLabel('every target is -1')}")
    counts = sum((split.counts for split in splits), Counter[str]())
    places = {target: place for split in reversed(splits) for target, place in split.places.items()}
    targets = [target for target, _ in counts.most_common(_JUDGED)]
    is_correlated = any(metric.lower() in NEED_NUMBERS for metric in flags.metrics)
    if not flags.metrics and guess.shape != "conversations":
        _refuse_near_numbers(guess, Counter({target: counts[target] for target in targets}), places)
    if not is_correlated and _are_classes(guess, targets, splits[0]):
        _set_labels(guess, targets, splits, places)
        metrics, kind = ["accuracy", "macro_f1"], "classes"
    elif flags.metrics:
        metrics, kind = [], ""
    else:
        metrics, kind = _metrics(guess, targets, splits[0])
    guess.set("metrics", list(flags.metrics or metrics), None if flags.metrics else f"the targets are {kind}")


def _role(guess: Guess) -> str | None:
    return guess.target.role if guess.target else None


def _class(target: str) -> str:
    """A spreadsheet may write 1 as 1E+00."""
    number = as_number(target) if "e+" in target.lower() else None
    return caseless_class_of(target if number is None else f"{number:f}")


def _refuse_near_numbers(guess: Guess, targets: Counter[str], places: dict[str, str]) -> None:
    """As text, 1,25 would be as far from 1,26 as from 9."""
    others = [target for target in targets if as_number(target) is None]
    commas = [target for target in others if _WITH_COMMA.fullmatch(target)]
    is_exact = _role(guess) == "answer"
    if commas and len(commas) == len(others) and not (is_exact and all(map(_THOUSANDS.fullmatch, commas))):
        first = next((each for each in commas if not _THOUSANDS.fullmatch(each)), commas[0])
        raise InputError(
            f'{places[first]}: the target "{first}" has a decimal comma, or one between thousands. Write numbers as '
            "1234.5. To score them as text that must be exact, give --metric accuracy."
        )
    is_scale = _role(guess) == "score" or len(targets) > _MOST_NUMERIC_LABELS
    are_measures = all(map(_WITH_UNIT.fullmatch, others)) and _role(guess) not in ("label", "class")
    is_stray = sum(targets[other] for other in others) <= targets.total() / 20
    if others and not is_exact and (is_stray or (is_scale and are_measures)):
        raise InputError(
            f'{places[others[0]]}: the targets are numbers, but "{others[0]}" is not a plain one such as 1234.5. '
            "Correct it. To score them as text that must be exact, give --metric accuracy."
        )


def _are_classes(guess: Guess, targets: list[str], trained: Targets) -> bool:
    classes, is_named = set(map(_class, targets)), _role(guess) in ("label", "class")
    if len(classes) > _MOST_LABELS or guess.keys.keys() & {"extractive", "no_answer", "answer_after"}:
        return False
    if guess.shape in ("conversations", "translation") or not isinstance(guess.keys["target"], str):
        return False
    if any(len(target) > _LONGEST_LABEL for target in targets) or (
        guess.target and guess.target.lists and not is_named
    ):
        return False
    rows, numbers = trained.counts.total(), [as_number(target) for target in targets]
    if None not in numbers:
        is_few = is_named or len(classes) <= min(_MOST_NUMERIC_LABELS, rows / 2)
        return is_few and not any(number % 1 for number in numbers if number)
    is_short = fmean(map(word_count, targets)) <= LONGEST_CLASS
    if is_named:
        return is_short or 2 * len(classes) <= rows
    # Where few rows have a target of their own, new rows will bring few new ones.
    alone = sum(count == 1 for count in trained.counts.values())
    return is_short and 2 * len(classes) <= rows and (len(classes) <= _MOST_UNNAMED_LABELS or alone <= rows / 100)


def _set_labels(guess: Guess, targets: list[str], splits: Sequence[Targets], places: dict[str, str]) -> None:
    trained, scored = splits[0], splits[-1]
    spellings = {_class(target): target for target in reversed(targets)}
    if all(as_number(target) is not None for target in targets):
        labels = sorted(spellings, key=float)
    else:
        labels = sorted(spellings.values(), key=str.casefold)
    for spelt in (spelt for spelt in spellings if spelt.rstrip(".,;") in spellings.keys() - {spelt}):
        raise InputError(
            f'{places[spellings[spelt]]}: "{spellings[spelt]}" and "{spellings[spelt.rstrip(".,;")]}" would be two '
            "classes. Spell them alike or, if they are two, list all classes with --labels."
        )
    learnt = set(map(_class, trained.counts))
    if HIDDEN in spellings:
        if HIDDEN not in learnt:
            raise InputError(f"{places[spellings[HIDDEN]]}: {HiddenLabel('the label is -1')}")
        guess.has_hidden_label = True
        guess.warnings.append(
            f"{places[spellings[HIDDEN]]}: the label is -1, which often marks a hidden answer, and will stop a run. "
            "Remove such rows or, if -1 is a class, the # before `labels`."
        )
    for target in (spellings[each] for each in _PLACEHOLDERS if each in spellings and "+" not in spellings):
        guess.warnings.append(
            f'{places[target]}: "{target}" counts as a class. If it marks a missing label, remove such rows.'
        )
    if not trained.is_whole and trained.changes <= len(trained.counts):
        guess.warnings.append(
            f"{trained.files.paths[0]} is sorted by its targets, so its first rows do not show them all, and the file "
            "lists no labels. To list them, give --labels."
        )
        return
    if len(labels) < 2:
        raise InputError(
            f'{places[targets[0]]}: every target is "{targets[0]}". Name another column with --target, or list the '
            "classes with --labels."
        )
    if learnt.isdisjoint(map(_class, scored.counts)):
        raise InputError(
            f"{scored.files.paths[0]}: none of its labels is in {trained.files.paths[0]}. Spell them alike. If one "
            "file has numbers from 0, give their words in that order with --labels."
        )
    if any(UNPRINTABLE.search(label) or re.search(r'\{[^{}"]+\}', label) for label in labels):
        return
    rows = sum(split.counts.total() for split in splits)
    is_whole = all(split.is_whole for split in splits)
    guess.set("labels", labels, f"all that {'' if is_whole else 'the first '}{rows:,} rows have")
    if not is_whole:
        guess.warnings.append(
            f"the labels are those of the first {rows:,} rows. A run stops at any other, and names it."
        )


def _metrics(guess: Guess, targets: list[str], trained: Targets) -> tuple[list[str], str]:
    role = _role(guess)
    numbers = [as_number(class_of(target) if role == "answer" else target) for target in targets]
    if None not in numbers:
        if role == "answer" or guess.shape in ("questions", "instructions", "conversations"):
            # Accuracy takes a lone -1 for a hidden label.
            is_lone = {number for number in numbers if number and number < 0} == {-1}
            return ["exact_match" if is_lone else "accuracy"], "exact answers"
        if role == "score" or any(number % 1 for number in numbers if number):
            return ["pearson", "spearman"], "numbers on a scale"
        if role in ("label", "class"):
            return ["accuracy"], "the ids of classes"
        raise InputError(
            f"{trained.files.paths[0]}: the targets are whole numbers. Give --metric accuracy if they are classes or "
            "exact answers, or --metric pearson if they measure something."
        )
    words = fmean(map(word_count, targets))
    is_short = words <= 4 if role == "answer" else words <= 3 and fmean(map(len, targets)) <= 20
    if guess.keys.keys() & {"extractive", "no_answer"} or (is_short and guess.shape != "translation"):
        return ["exact_match", "token_f1"], "short answers"
    return _TEXT_METRICS, "free text"


def entity_types(tags: Column, splits: Sequence[Files], flags: DataFlags) -> list[str]:
    """Where the tags are numbers, their order matters."""
    if flags.labels:
        return _given_types(flags.labels)
    path = splits[0].paths[0]
    found = set(tags.class_names) or set(_tags(splits, flags.encoding))
    if all(tag.isdecimal() for tag in found):
        raise InputError(
            f'{path}: the tags in "{tags.name}" are numbers. If they stand for O, then B- and I- of each type of '
            "entity, give the types in that order, as in --labels PER,ORG,LOC,MISC."
        )
    for tag in sorted(tag for tag in found if not TAG.fullmatch(tag))[:1]:
        raise InputError(
            f'{path}: "{tag[:80]}" in "{tags.name}" is no tag of an entity, such as O or B-PER. Use those.'
        )
    types = list(
        dict.fromkeys(tag[2:] for tag in tags.class_names or sorted(found, key=lambda tag: tag[2:]) if tag != OUTSIDE)
    )
    if tags.class_names and tuple(tags.class_names) != tag_names(types):
        raise InputError(
            f'{path}: "{tags.name}" does not number O, then B- and I- of each type. Store the tags as text.'
        )
    if not types:
        raise InputError(f"{path}: no word is tagged as an entity. Name the types with --labels.")
    return types


def _given_types(labels: Sequence[str]) -> list[str]:
    """A data set's description lists the tags, and not their types."""
    if OUTSIDE not in labels and not all(map(TAG.fullmatch, labels)):
        return list(labels)
    types = list(dict.fromkeys(tag[2:] for tag in labels if tag != OUTSIDE))
    if not types or tuple(labels) != tag_names(types):
        raise InputError(
            "--labels: give the types of entity, as in --labels PER,LOC. Numbers then stand for O, B-PER, I-PER, "
            "B-LOC and I-LOC. If the file numbers its tags in another order, store them as text."
        )
    return types


def _tags(splits: Sequence[Files], encoding: str) -> Iterator[str]:
    for files in splits:
        found = records(files, ["tags"], encoding, ["tags"])
        for _, record in Limited(found, _ROWS // 5, _CHARACTERS // 50):
            yield from tagged_items(record.values, "tags")
