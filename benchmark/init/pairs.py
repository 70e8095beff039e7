"""Which columns are the input and which the answer. A column that could be either is used, or the file is refused."""

import shlex
from collections import defaultdict

from benchmark.errors import InputError
from benchmark.init.guess import DataFlags, Guess, as_template, columns_of, listing
from benchmark.init.names import DISTRACTORS, INPUT_ROLES, TARGET_ROLES, choice_family, language_of, plain
from benchmark.init.sample import Column

_OPTION_LISTS = ("choices", "options", "endings", "candidates", "alternatives")
_FINAL_ANSWER = "####"
_FEWEST_GROUPS = 20


def guess_pairs(guess: Guess, free: list[Column], flags: DataFlags) -> None:
    """An input and a target, and perhaps options between them."""
    free = _take_choices(guess, free, flags)
    if flags.target is not None:
        guess.target = guess.sample.column(columns_of("--target", flags.target)[0])
        guess.set("target", as_template(flags.target))
    else:
        free = _take_target(guess, free, flags)
    assert guess.target
    if flags.inputs:
        guess.inputs = [guess.sample.column(name) for text in flags.inputs for name in columns_of("--input", text)]
    _take_inputs(guess, free, flags)
    _require_readable(guess, flags)
    if flags.target is None:
        _require_likely(guess, flags)
    inputs, target = guess.inputs, guess.target
    roles = [column.role for column in inputs]
    if "choices" in guess.keys:
        guess.shape = "choices"
    elif len(inputs) == 1 and language_of(inputs[0].name) and language_of(target.name):
        guess.shape = "translation"
    elif "instruction" in roles and target.role != "label":
        guess.shape = "instructions"
    elif "question" in roles and target.role in ("answer", "output"):
        guess.shape = "questions"
        _about_answers(guess, flags)
    if not flags.inputs and guess.shape in ("instructions", "questions"):
        first = "instruction" if guess.shape == "instructions" else "question"
        inputs.sort(key=lambda column: (not plain(column.name).startswith("system"), column.role != first))
    if not flags.inputs and len({plain(column.name).rstrip("0123456789") for column in inputs}) == 1:
        inputs.sort(key=lambda column: plain(column.name))
    guess.keys["input"] = _input_template(guess, flags)


def _input_template(guess: Guess, flags: DataFlags) -> str:
    given = flags.inputs or [column.name for column in guess.inputs]
    if any("{" in text for text in given) or guess.shape not in ("translation", "instructions"):
        names = (text if "." not in text else plain(text) for text in given)
        parts = zip(given, names, strict=True)
        return " ".join(text if "{" in text else f"{name}: " * (len(given) > 1) + f"{{{text}}}" for text, name in parts)
    if guess.shape == "instructions":
        return "\n\n".join(map(as_template, given))
    assert guess.target
    return f"translate {language_of(given[0])} to {language_of(guess.target.name)}: {{{given[0]}}}"


def _take_choices(guess: Guess, free: list[Column], flags: DataFlags) -> list[Column]:
    """Gives the columns that are left."""
    if flags.choices:
        guess.set("choices", list(map(as_template, flags.choices)))
        return free
    has_position = any(each.role in ("label", "answer") and each.has_numbers and not each.lists for each in free)
    names = (*_OPTION_LISTS, *["answers"] * (has_position and flags.target is None))
    if lists := [column for column in free if plain(column.name) in names and column.lists]:
        guess.set("choices", as_template(lists[0].name), "a list of options")
        owner = lists[0].name.rpartition(".")[0] + "."  # ARC has their letters beside them
        beside = [column for column in free if column.name.startswith(owner) and column.lists and column != lists[0]]
        guess.left_out |= {column.name: "the names of the options" for column in beside}
        return [column for column in free if column not in (lists[0], *beside)]
    families = defaultdict(list)
    for column in free:
        families[choice_family(column.name)].append(column)
    for family, options in families.items():
        rest = [column for column in free if column not in options]
        answers = [column for column in rest if column.role in ("label", "answer", "output")]
        if family is None or len(options) < 2 or not (answers or flags.target):
            continue
        if not (flags.inputs or any(column.is_prose or column.role in INPUT_ROLES for column in rest)):
            continue
        if not family and sorted(plain(column.name) for column in options)[0] != "a":
            continue
        options.sort(key=lambda column: plain(column.name))
        choices = [column.name for column in options]
        if family in DISTRACTORS:  # as in SciQ. Last, since a tie goes to the first
            choices.append(flags.target or answers[0].name)
        guess.set("choices", list(map(as_template, choices)), "by their names")
        return rest
    return free


def _take_target(guess: Guess, free: list[Column], flags: DataFlags) -> list[Column]:
    """Gives the columns that are left."""
    usable = [column for column in free if not column.is_metadata or (column.role == "origin" and len(free) == 2)]
    named = [column for role in TARGET_ROLES for column in usable if column.role == role]
    languages = [column for column in usable if language_of(column.name) and not column.has_numbers]
    unnamed = [column for column in usable if column.role not in INPUT_ROLES and not guess.sample.has_one_value(column)]
    few = [column for column in unnamed if column.has_classes or column.has_numbers]
    wanted = 1 if flags.inputs else 2
    references = [column for column in named if column.role == "answer" and plain(column.name)[-1].isdigit()]
    if len(references) > 1 and references == named:
        guess.target = references[0]
        guess.set("target", [as_template(column.name) for column in references], "several references")
        return [column for column in free if column not in references]
    has_rival = any(each not in usable and each.name not in flags.named for each in guess.sample.possible_answers)
    if named:
        target, reason = named[0], "by its name"
    elif len(languages) == wanted:
        target, reason = languages[-1], "the last language"
    elif len(few) == 1 and len(languages) < 2 and len(usable) >= wanted and not has_rival:
        target, reason = few[0], "the one column of classes or numbers"
    elif len(usable) == wanted and usable[-1] in unnamed and not has_rival:
        target, reason = usable[-1], "the last column"
    elif len(languages) > wanted:
        example = ["--input", languages[0].name] * (not flags.inputs) + ["--target", languages[-1].name]
        raise guess.unsure(f"it has several languages. Name those to translate, as in: {shlex.join(example)}.")
    else:
        advice = " To pre-train on a column, name it with --text." * (not flags.named)
        raise guess.unsure(f"it is not clear which column is the answer. Give --input and --target.{advice}")
    # Words say more to a model than the numbers of the classes.
    in_words = (
        each for each in free if each.matches(target) and not each.has_numbers and all(map(_is_word, each.texts))
    )
    if target.has_numbers and "choices" not in guess.keys and (words := next(in_words, None)):
        target, reason = words, f'"{target.name}" in words'
    guess.target = target
    guess.set("target", as_template(target.name), reason)
    return [column for column in free if column is not target]


def _is_word(text: str) -> bool:
    return any(map(str.isalpha, text))


def _take_inputs(guess: Guess, free: list[Column], flags: DataFlags) -> None:
    assert guess.target
    doubtful = []
    for column in free:
        if flags.inputs and (flags.target or column.role not in TARGET_ROLES or column.matches(guess.target)):
            guess.left_out[column.name] = "not named"
        elif reason := _why_left_out(column, guess.target, free):
            guess.left_out[column.name] = reason
        elif not flags.inputs and (_is_input(column, guess.target) or (len(free) == 1 and not column.fault)):
            guess.inputs.append(column)
        else:
            doubtful.append(column)
    if not flags.inputs and len(languages := [each for each in guess.inputs if language_of(each.name)]) > 1:
        doubtful += languages[1:] * bool(language_of(guess.target.name))
    if not (doubtful or any(column.filled for column in guess.inputs)):
        raise guess.unsure(
            f'no column with text is left as the input for "{guess.target.name}". Give --input and --target.'
        )
    if doubtful:
        sure = [column for column in guess.inputs if column not in doubtful] or doubtful[:1]
        words = [*(word for each in sure for word in ("--input", each.name)), "--target", guess.target.name]
        faults = "".join(f" {column.fault}" for column in doubtful if column.fault)
        raise guess.unsure(
            f"{listing(doubtful)} could be a part of the input, or the answer. Name the columns to use, as in: "
            f"{shlex.join(words)}. Each further --input adds one.{faults}"
        )
    if not flags.inputs:
        guess.reasons["input"] = "the other text"


def _why_left_out(column: Column, target: Column, free: list[Column]) -> str | None:
    others = [each for each in free if each is not column and each.role in INPUT_ROLES]
    is_asked = target.role in ("answer", "output") and any(each.role in ("instruction", "question") for each in others)
    could_be_input = len(free) == 1 or (plain(column.name) in ("source", "src", "title") and not column.has_classes)
    if column.role == "metadata" or (column.is_metadata and not could_be_input):
        return "it describes the row"
    if column.role == "wrong" and len(free) == 1:
        return "a wrong answer"
    if plain(column.name) == "title" and is_asked and any(each.role == "context" for each in others):
        return "it describes the row"
    if column.matches(target) and len(free) > 1 and column.role not in INPUT_ROLES:
        return "it gives the answer away"
    if column.role == "text" and is_asked and column.holds(target) and any(map(column.holds, others)):
        return "it gives the answer away"  # as in the hub's copy of Alpaca
    if plain(column.name) in ("category", "topic") and is_asked:  # as in Dolly
        return "it describes the row"
    if column.role in (*INPUT_ROLES, *TARGET_ROLES) or column.fault or len(free) == 1:
        return None
    if column.is_constant and not column.is_prose:
        return "it has one value"
    if column.has_numbers and column.lists and any(each.is_prose for each in free):
        return "lists of numbers"
    return None


def _is_input(column: Column, target: Column) -> bool:
    if column.role in TARGET_ROLES:  # in MultiRC, the label judges an answer
        return column.is_prose and column.role in ("answer", "output") and target.role == "label"
    return not column.fault and (column.is_prose or column.role in INPUT_ROLES)


def _require_likely(guess: Guess, flags: DataFlags) -> None:
    """Of a target that was guessed."""
    target, (first, *others) = guess.target, guess.inputs
    assert target
    is_answer = first.role in TARGET_ROLES or (target.is_prose and (first.has_classes or first.has_numbers))
    if is_answer and not (others or flags.inputs or _is_input(first, target)):
        raise guess.unsure(f"{listing([target, first])} could each be the answer. Name one with --target.")
    if target.role not in ("answer", "output") and any(len(each) > 1 for each in target.lists):
        raise guess.unsure(
            f'"{target.name}" holds lists. If each item is a right answer by itself, give --target '
            f"{shlex.quote(target.name)}. If the answer is all of them, join them into one text."
        )


def _require_readable(guess: Guess, flags: DataFlags) -> None:
    target = guess.target
    assert target
    if target.fault:
        raise InputError(target.fault)
    if target.has_tags:
        raise guess.unsure(
            f'"{target.name}" holds tags of entities, but no column has a word for each. Save a sentence on each row, '
            "or CoNLL's columns: a word and its tag on each line, and an empty line after each sentence."
        )
    if target.is_nested and target.role in ("label", "class") and any(len(each) > 1 for each in target.lists):
        raise guess.unsure(
            f'"{target.name}" has several labels in a row, and a task has one. Join them into one text, or name '
            "another column with --target."
        )
    lengths = list(map(len, target.lists))
    for column in guess.inputs if max(lengths, default=0) > 1 else ():
        if list(map(len, column.lists)) == lengths:
            raise guess.unsure(
                f"{listing([column, target])} are lists of one length, so a row seems to hold several examples. "
                "Save one object a line for each example, or one array of such objects."
            )
    if target.role != "output" and target.has_brackets:
        raise guess.unsure(
            f'"{target.name}" holds lists or objects as text, which would be learnt with their brackets. '
            'Save the file as JSON Lines or Parquet. If the brackets are meant, call the column "output".'
        )
    for column in (each for each in guess.inputs if each.has_brackets and not flags.inputs):
        raise guess.unsure(
            f'"{column.name}" holds lists or objects as text, which would be read with their brackets. Save the file '
            "as JSON Lines or Parquet. If the brackets are meant, name each column of the input with --input."
        )


def _about_answers(guess: Guess, flags: DataFlags) -> None:
    target = guess.target
    assert target
    contexts = [column for column in guess.inputs if column.role in ("context", "text")]
    if target.lists and any(target.lists) and not all(target.lists):
        guess.set("no_answer", "unanswerable", "some rows have no answer, as in SQuAD 2")
    elif any(context.holds(target) for context in contexts):
        guess.set("extractive", True, "each answer is a part of the context")
    if all(_FINAL_ANSWER in text for text in target.texts) and isinstance(guess.keys["target"], str):
        guess.set("rationale", guess.keys["target"])
        guess.set("answer_after", _FINAL_ANSWER, "the result follows the working, as in GSM8K")
    for context in contexts[:1] if not flags.validation else ():
        if _FEWEST_GROUPS <= len(set(context.texts)) < 0.9 * len(context.texts):
            guess.set("group", context.name, "questions on one text stay in one split")
