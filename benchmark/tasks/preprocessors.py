"""Rows that need more than a template: nested values, several answers, T5's own rules."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from benchmark.data.conversations import exchanges, read_messages
from benchmark.data.entities import OUTSIDE, PLACES, Mark, marks_from_tags, tag_names, written
from benchmark.data.spelling import as_number
from benchmark.errors import InputError

Values = Mapping[str, str]
PROMPT, REPLY = "conversation so far", "next reply"
"""The columns that a conversation is made into."""


class HiddenLabel(InputError):
    def __init__(self, sign: str) -> None:
        super().__init__(
            f"{sign}, which marks the answer as hidden, so the row can be neither scored nor learnt. "
            "Use a split with answers, such as validation, or remove the row."
        )


class Row(NamedTuple):
    changes: Mapping[str, str | list[str]]
    """Columns that replace the stored ones. A list gives the target a reference for each of its items."""
    extras: Mapping[str, Any] = {}
    """What scoring needs besides the references."""
    marked: tuple[str, Sequence[Mark]] | None = None
    """A column, and where in it the answer or the entities stand."""
    group: str = ""
    """Shared by the examples of one stored row, where their inputs differ."""


@dataclass(frozen=True)
class Preprocessor:
    rows: Callable[[Values, bool], Iterator[Row]]
    """From a stored row, and whether it is for training."""
    needs: tuple[str, ...] = ()
    nested: tuple[str, ...] = ()
    """Needed too, as JSON."""
    adds: tuple[str, ...] = ()
    stand_ins: Values = field(default_factory=dict)
    """For the answers that it needs, where only a row's input is wanted."""


def _stsb(values: Values, training: bool) -> Iterator[Row]:
    """To the nearest fifth, with halves to even, in float32 as T5 does: 2.57 -> 2.6, 2.5 -> 2.4."""
    score = as_number(values["label"])
    if score == -1:
        raise HiddenLabel("the label is -1")
    if score is None or not 0 <= score <= 5:
        raise InputError(f'the label "{values["label"][:80]}" is not a number from 0 to 5. Correct the row.')
    yield Row({"label": f"{round(float(np.float32(score) * np.float32(5))) / 5:.1f}"})


def _multirc(values: Values, training: bool) -> Iterator[Row]:
    number = _part(values, "idx", "question")
    plain = {key: re.sub("</?b>", "", values[key].replace("<br>", " ")) for key in ("question", "answer", "paragraph")}
    yield Row(plain, {"group": f"{_part(values, 'idx', 'paragraph')}/{number}"})


def _record(values: Values, training: bool) -> Iterator[Row]:
    """Training has an example for each answer. Scoring has one for the query."""
    passage = re.sub("""(?<=[.?!"'])\n@highlight\n""", " ", values["passage"]).replace("\n@highlight\n", ". ")
    shown = {"passage": passage, "entities": ", ".join(_texts(values, "entities"))}
    answers = _answers(values, "answers")
    for references in [[answer] for answer in answers] if training else [answers]:
        yield Row({**shown, "answers": references})


def _wsc(values: Values, training: bool) -> Iterator[Row]:
    """The target is the candidate, so only true candidates can be learnt."""
    label = values["label"].strip().lower()
    if as_number(label) == -1:
        raise HiddenLabel("the label is -1")
    if label not in ("0", "1", "false", "true"):
        raise InputError(f'the label "{label[:80]}" is neither 0 nor 1. Correct the row.')
    if (is_referent := label in ("1", "true")) or not training:
        yield Row({"marked": _marked(values)}, {"is_referent": is_referent})


def _marked(values: Values) -> str:
    """The text with its *pronoun*. In the published data, one index is a word early and one pronoun has a comma."""
    words, pronoun, index = values["text"].split(" "), values["span2_text"], values["span2_index"].strip()
    for at in range(int(index), min(int(index) + 2, len(words))) if index.isdecimal() else ():
        if pronoun and re.fullmatch(rf"{re.escape(pronoun)}\W*", words[at]):
            words[at] = f"*{pronoun}* {words[at].removeprefix(pronoun)}".rstrip()
            return " ".join(words)
    raise InputError(f'word {index[:80]} of the text is not the pronoun "{pronoun[:80]}". Correct span2_index.')


def _squad(values: Values, training: bool) -> Iterator[Row]:
    answers, starts = _answers(values, "answers", "text"), _part(values, "answers").get("answer_start")
    start = int(starts[0]) if isinstance(starts, list) and starts and str(starts[0]).isdecimal() else 0
    is_there = values.get("context", "").startswith(answers[0], start)
    yield Row({"answers": answers}, marked=("context", [Mark(start, start + len(answers[0]))]) if is_there else None)


def _gsm8k(values: Values, training: bool) -> Iterator[Row]:
    """Without the notes for a calculator, such as <<48/2=24>>."""
    steps, mark, result = values["answer"].rpartition("####")
    if not mark:
        raise InputError('the answer has no "####" before its result. Correct the row.')
    yield Row({"steps": " ".join(re.sub("<<.*?>>", "", steps).split()), "result": result.strip().replace(",", "")})


def _copa(values: Values, training: bool) -> Iterator[Row]:
    """One sentence: the premise without its full stop, a connective, and the choice."""
    if not (connective := {"cause": "because", "effect": "therefore"}.get(values["question"].strip())):
        raise InputError(f'the question "{values["question"][:80]}" is neither cause nor effect. Correct the row.')
    choices = {key: values[key][:1].lower() + values[key][1:] for key in ("choice1", "choice2")}
    yield Row({"clause": values["premise"].strip()[:-1], "connective": connective, **choices})


def _hellaswag(values: Values, training: bool) -> Iterator[Row]:
    def cleaned(text: str) -> str:
        """Of WikiHow's marks, such as [step]."""
        return re.sub(r"\[.*?\]", "", text.strip().replace(" [title]", ". ")).replace("  ", " ")

    context = cleaned(f"{values['activity_label']}: {values['ctx_a']} {values['ctx_b'].capitalize()}")
    yield Row({"context": context, "endings": json.dumps(list(map(cleaned, _texts(values, "endings"))))})


def _arc(values: Values, training: bool) -> Iterator[Row]:
    """Some rows name their choices by letter, and some by number."""
    names, key = _texts(values, "choices", "label"), values["answerKey"].strip()
    if key not in names:
        raise InputError(f'the answerKey "{key[:80]}" is not among the choices\' labels. Correct the row.')
    yield Row({"options": json.dumps(_texts(values, "choices", "text")), "answer": str(names.index(key))})


def tagged(types: Sequence[str], column: str) -> Preprocessor:
    """Words in `tokens`, and a tag for each in `column`: lists, or text with spaces between."""
    return Preprocessor(
        partial(_tagged, tag_names(types), column), nested=("tokens", column), adds=("text", "entities")
    )


def _tagged(names: Sequence[str], column: str, values: Values, training: bool) -> Iterator[Row]:
    words, typed = (tagged_items(values, key) for key in ("tokens", column))
    if len(words) != len(typed):
        raise InputError(f"there are {len(words)} tokens, but {len(typed)} tags. Give each token one tag.")
    known = {name.casefold(): name for name in names} | {str(number): name for number, name in enumerate(names)}
    known |= {
        f"{place}{name[1:]}".casefold(): name for name in names[1:] for place in PLACES if PLACES[place] == name[0]
    }
    for tag in (tag for tag in typed if tag.casefold() not in known):
        raise InputError(
            f'the tag "{tag[:80]}" is not {OUTSIDE}, nor B- or I- before one of the entities. Correct the row, or them.'
        )
    text, starts = " ".join(words), accumulate((len(word) + 1 for word in words), initial=0)
    spans = [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]
    marks = marks_from_tags(spans, [known[tag.casefold()] for tag in typed])
    yield Row({"text": text, "entities": written(text, marks)}, marked=("text", marks))


def tagged_items(values: Values, column: str) -> list[str]:
    """Of a list, or of text with spaces between."""
    items = _part(values, column)
    return (
        list(map(str, items))
        if isinstance(items, list)
        else (items if isinstance(items, str) else values[column]).split()
    )


def conversation(column: str, learns_every_answer: bool) -> Preprocessor:
    """Scoring has an example for the last answer, and training one for each."""
    return Preprocessor(partial(_answers_in_turn, column, learns_every_answer), nested=(column,), adds=(PROMPT, REPLY))


def _answers_in_turn(column: str, learns_every_answer: bool, values: Values, training: bool) -> Iterator[Row]:
    if not (found := exchanges(read_messages(values[column], column))):
        raise InputError(f'in "{column}", the assistant never answers the user. Add its answer, or remove the row.')
    for prompt, reply in found if training and learns_every_answer else found[-1:]:
        yield Row({PROMPT: prompt, REPLY: reply}, group=found[-1][0])


def _gap(values: Values, training: bool) -> Iterator[Row]:
    words = values["text"].split()
    middle = len(words) // 2
    yield Row({"gapped": " ".join([*words[:middle], "*", *words[middle + 1 :]]), "word": words[middle]})


def _scitldr(values: Values, training: bool) -> Iterator[Row]:
    yield Row({"source": " ".join(map(str.strip, _texts(values, "source"))), "target": _answers(values, "target")})


def _wmt(language: str, values: Values, training: bool) -> Iterator[Row]:
    """Crawled training data has pairs with a blank side."""
    pair = {key: str(_part(values, "translation", key) or "") for key in ("en", language)}
    if not training or all(map(str.strip, pair.values())):
        yield Row(pair)


def _part(values: Values, column: str, key: str | None = None) -> Any:
    try:
        value = json.loads(values[column])
    except (ValueError, RecursionError):
        value = None
    if key is None:
        return value
    if not isinstance(value, dict) or key not in value:
        raise InputError(f'"{column}" must be a JSON object with the key "{key}". Correct the row.')
    return value[key]


def _texts(values: Values, column: str, key: str | None = None) -> list[str]:
    texts = _part(values, column, key)
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise InputError(f'"{column}{f".{key}" if key else ""}" must be a JSON list of texts. Correct the row.')
    return texts


def _answers(values: Values, column: str, key: str | None = None) -> list[str]:
    if not (answers := _texts(values, column, key)):
        raise HiddenLabel(f'"{column}" is empty')
    return answers


PREPROCESSORS = {
    "stsb": Preprocessor(_stsb, needs=("label",)),
    "multirc": Preprocessor(_multirc, needs=("question", "answer", "paragraph"), nested=("idx",)),
    "record": Preprocessor(_record, needs=("passage",), nested=("entities", "answers")),
    "wsc": Preprocessor(
        _wsc, needs=("text", "span2_text", "span2_index", "label"), adds=("marked",), stand_ins={"label": "1"}
    ),
    "squad": Preprocessor(_squad, nested=("answers",)),
    "gsm8k": Preprocessor(_gsm8k, needs=("answer",), adds=("steps", "result")),
    "copa": Preprocessor(_copa, needs=("premise", "question", "choice1", "choice2"), adds=("clause", "connective")),
    "hellaswag": Preprocessor(
        _hellaswag, needs=("activity_label", "ctx_a", "ctx_b"), nested=("endings",), adds=("context",)
    ),
    "arc": Preprocessor(_arc, needs=("answerKey",), nested=("choices",), adds=("options", "answer")),
    "gap": Preprocessor(_gap, needs=("text",), adds=("gapped", "word")),
    "scitldr": Preprocessor(_scitldr, nested=("source", "target")),
    **{
        f"wmt_{language}": Preprocessor(partial(_wmt, language), nested=("translation",), adds=("en", language))
        for language in ("de", "fr", "ro")
    },
}
