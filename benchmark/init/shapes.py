"""What a file holds: conversations, tagged words, a corpus, or pairs of an input and a target."""

import shlex
from contextlib import suppress

from benchmark.data.conversations import read_messages
from benchmark.data.readers.columns import positions_of
from benchmark.errors import InputError
from benchmark.init.guess import DataFlags, Guess, listing
from benchmark.init.names import INPUT_ROLES, TARGET_ROLES, choice_family, plain
from benchmark.init.pairs import guess_pairs
from benchmark.init.sample import Column, Sample


def guess_shape(sample: Sample, flags: DataFlags) -> Guess:
    guess = Guess(sample)
    named = [sample.column(name) for name in flags.named]
    free = [column for column in sample.columns if column not in named and not _is_idle(column, guess)]
    if flags.text:
        guess.shape, guess.inputs = "corpus", named
    elif not any(find(guess, free, flags) for find in (_conversations, _entities, _corpus)):
        guess_pairs(guess, free, flags)
    return guess


def _is_idle(column: Column, guess: Guess) -> bool:
    """It can be neither the input nor the answer."""
    is_named = column.role in (*TARGET_ROLES, *INPUT_ROLES) or choice_family(column.name) is not None
    if column.role == "id" and not column.is_prose:
        guess.left_out[column.name] = "an id"
    elif not (column.filled or column.fault or is_named) and guess.sample.is_whole:
        guess.left_out[column.name] = "empty"
    return column.name in guess.left_out


def _conversations(guess: Guess, free: list[Column], flags: DataFlags) -> bool:
    found = [guess.sample.column(flags.messages)] if flags.messages else list(filter(_has_messages, free))
    if not found or (flags.named and not flags.messages):
        return False
    if len(found) > 1:
        raise guess.unsure(
            f"{listing(found)} each hold conversations. Name one with --messages or, if they are a prompt and its "
            "answer, join them into one list."
        )
    (chat,), others = found, [column for column in free if column not in found]
    said = Column("", [_contents(cell) for cell in chat.cells])
    for column in others:
        is_part = column.is_prose and said.holds(column)
        could_count = column.is_prose or column.role in ("label", "answer", "output", *INPUT_ROLES)
        if could_count and column.filled and not (flags.messages or is_part or column.is_metadata):
            raise guess.unsure(
                f'"{column.name}" could be a part of the task, but a task of conversations reads only "{chat.name}". '
                f"Move it into them, or go without it by giving --messages {shlex.quote(chat.name)}."
            )
        guess.left_out[column.name] = "a part of the conversation" if is_part else "not of the conversation"
    guess.shape = "conversations"
    guess.set("messages", chat.name, None if flags.messages else "it holds conversations")
    return True


def _has_messages(column: Column) -> bool:
    firsts = [each[0] if isinstance(each, list) else each for each in column.parsed if each]
    keys = ({key.lower() for key in first} if isinstance(first, dict) else set() for first in firsts)
    return bool(firsts) and all({"role", "content"} <= each or {"from", "value"} <= each for each in keys)


def _contents(cell: str) -> str:
    with suppress(InputError):
        return "\n".join(message.content for message in read_messages(cell, ""))
    return ""


def _entities(guess: Guess, free: list[Column], flags: DataFlags) -> bool:
    """A list of words, and an equally long one of tags. Either may be text with spaces between."""
    given = [[each for each in guess.sample.columns if positions_of(text, [each.name])] for text in flags.inputs]
    words = [each for found in given for each in found] if flags.inputs else free
    tags = [each for each in guess.sample.columns if positions_of(flags.target, [each.name])] if flags.target else free
    words = [each for each in words if each.role in INPUT_ROLES and not each.has_tags] or words
    words = [each for each in words if not each.has_tags and not each.has_numbers]
    pairs = [(one, other) for one in words for other in tags if _tags_each_word(one, other)]
    pairs = [pair for pair in pairs if "ner" in plain(pair[1].name) or "entit" in plain(pair[1].name)] or pairs
    if not pairs or flags.choices or len(flags.inputs) > 1:
        return False
    if len(pairs) > 1:
        found = list(dict.fromkeys(column for pair in pairs for column in pair))
        raise guess.unsure(f"{listing(found)} hold words and tags. Name one of each with --input and --target.")
    ((word, tag),) = pairs
    guess.shape, guess.inputs, guess.target = "entities", [word], tag
    guess.left_out |= {column.name: "neither the words nor their tags" for column in free if column not in pairs[0]}
    stored = {"tokens": word.name, "tags": tag.name}
    if renamed := {new: old for new, old in stored.items() if not positions_of(new, [old])}:
        header = guess.sample.files.naming.header
        new_names = {old: new for new, old in stored.items()}
        guess.set("columns", [new_names.get(name, name) for name in header] if header else renamed)
    return True


def _tags_each_word(words: Column, tags: Column) -> bool:
    is_named = tags.role in ("label", "class") or bool({"tags", "ner"} & set(plain(tags.name).split("_")))
    is_list = bool(words.lists and tags.lists) or (tags.has_numbers and tags.words > 1 and not tags.lists)
    if words is tags or not ((is_named and is_list) or tags.has_tags):
        return False
    counts = [list(map(len, each.lists or map(str.split, each.texts))) for each in (words, tags)]
    same = sum(one == other for one, other in zip(*counts, strict=False))
    return same > 0.9 * len(counts[0]) and max(counts[1]) > 1


def _corpus(guess: Guess, free: list[Column], flags: DataFlags) -> bool:
    """The only column, or `text` beside what only describes it."""
    texts = free if len(guess.sample.columns) == 1 else [column for column in free if column.role == "text"]
    if len(texts) != 1 or flags.named or flags.validation or flags.labels or flags.metrics:
        return False
    (text,), others = texts, [column for column in free if column not in texts]
    if not all(column.is_metadata or plain(column.name) == "title" for column in others):
        return False
    if text.has_brackets and not text.fault:
        raise guess.unsure(
            f'"{text.name}" holds lists or objects, and not running text. If they are conversations, save them as '
            f"JSON. To pre-train on them as they are written, give --text {shlex.quote(text.name)}."
        )
    if text.fault or text.has_numbers or not text.filled or text.is_nested:
        raise guess.unsure(text.fault or f'"{text.name}" is neither text to pre-train on, nor enough for a task.')
    for column in (*others, *guess.sample.possible_answers):
        if column is not text and column.has_classes and not guess.sample.has_one_value(column):
            name = shlex.quote(column.name)
            raise guess.unsure(
                f'"{column.name}" could be the answer. For a task, give --target {name}. '
                f"To pre-train on the text, give --text {shlex.quote(text.name)}."
            )
    guess.left_out |= {column.name: "it describes the text" for column in others}
    guess.shape, guess.inputs = "corpus", [text]
    return True
