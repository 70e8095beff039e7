"""What the names of columns and files usually mean."""

import re
from functools import cache
from pathlib import Path

from benchmark.data.spelling import normal_form

_OF_A_CLASS = r"(_?(id|idx|index|name|text|str|num))?"
_ROLES = {
    "label": rf"(gold_|true_|correct_)?labels?{_OF_A_CLASS}",
    "answer": r"(gold_|correct_|final_)?(answers?|solution|result)(_key|_idx|_index)?|correct|cop"
    r"|(answer|ref|reference)_?\d|(correct|right)_(answer|option|choice)",
    "output": r"(target|output|response|completion|reference)s?(_text)?|reply|summary|highlights|translation|tgt|trg|y"
    r"|chosen|assistant",
    "class": rf"(class|category|sentiment|intent|emotion|polarity|stance|topic|tag|verdict|quality){_OF_A_CLASS}",
    "score": r"(?!language_)(\w+_)?(score|rating|similarity|relatedness)|stars|price",
    "flag": r"is_\w+",
    "explanation": r"(\w+_)?(explanation|rationale|reasoning|justification)(_?\d)?|reason(_?\d)?|expl?",
    "wrong": r"rejected(_\w+)?|(incorrect|wrong|false)_(answers?|options?|choices?)(_?\d)?|distractors",
    "id": r"(.*_)?(id|ids|idx|index|ind|uuid|guid)|(q|p|s|doc|row|user|pair|tweet)id\d*|(unnamed|index_level)_\d+|nr",
    "metadata": r"(.*_)?(url|link|date|time|timestamp|year|file|filename|path|author|annotator|user|username|parse)"
    r"|(created|updated)(_at|_on)?|split|fold|licen[cs]e|label_?\d|(start|end)_?\d?|answer_start|meta(data)?"
    r"|language_score|(token|word)_count|confidence",
    "origin": r"(source|src)_?\d?|genre|domain|dataset|dump|lang|language|notes?|type|level|title",
    "instruction": r"system|system_prompt|instruction|prompt|human",
    "question": r"(question|query|problem|goal)(_?\d)?",
    "context": r"context|passage|paragraph|story",
    "text": r"text|content|document|body|article",
    "input": r"(\w+_)?(text|sentence|string|input|review|tweet|comment|message|utterance|premise|hypothesis)s?"
    r"(_?[\dab])?|word|term|aspect|subject|entity|headline|claim|description|abstract|dialogue|tokens|words",
}
"""The first that fits. An `origin` is an input where it holds running text."""
TARGET_ROLES = ("label", "answer", "output", "class", "score", "flag", "explanation", "wrong")
"""The likeliest first."""
INPUT_ROLES = ("instruction", "question", "context", "text", "input")
DISTRACTORS = ("distractor", "incorrect_answer", "wrong_answer")
"""Families of options that lack the right one."""
_CHOICE = re.compile(
    rf"(option|opt|op|choice|ending|sol|answer|ans|alternative|{'|'.join(DISTRACTORS)}|)_?([a-j]|(?<=.)\d)"
)

_CODES = """
    af:Afrikaans ar:Arabic bg:Bulgarian bn:Bengali ca:Catalan cs:Czech cy:Welsh da:Danish de:German el:Greek en:English
    es:Spanish et:Estonian eu:Basque fa:Persian fi:Finnish fr:French ga:Irish gu:Gujarati ha:Hausa he:Hebrew hi:Hindi
    hr:Croatian hu:Hungarian id:Indonesian is:Icelandic it:Italian ja:Japanese kk:Kazakh km:Khmer ko:Korean
    lt:Lithuanian lv:Latvian mr:Marathi ms:Malay ne:Nepali nl:Dutch no:Norwegian pl:Polish pt:Portuguese ro:Romanian
    ru:Russian sk:Slovak sl:Slovenian sr:Serbian sv:Swedish sw:Swahili ta:Tamil te:Telugu th:Thai tl:Tagalog tr:Turkish
    uk:Ukrainian ur:Urdu vi:Vietnamese yo:Yoruba zh:Chinese zu:Zulu
"""
_LANGUAGES = dict(pair.split(":") for pair in _CODES.split())
_LANGUAGE_NAMES = _LANGUAGES | {name.lower(): name for name in _LANGUAGES.values()}
_SIDES = ("src", "source", "tgt", "trg", "target")
_NAME_PART = re.compile(r"([._-])")


@cache
def plain(name: str) -> str:
    """In snake case. Of a part of an object, the word that says what it is: `answers.text` is `answers`."""
    *outer, last = normal_form(name).split(".")
    if outer and outer[0].lower() in ("id", "idx", "meta", "metadata"):
        last = outer[0]
    elif outer and (last.lower() in ("text", "value", "stem") or not last.strip()):
        last = outer[-1]
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", last)).strip("_").lower()


@cache
def role_of(name: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, plain(name))), None)


def choice_family(name: str) -> str | None:
    """What the columns of one set of options share: "option" for option_a, and "" for a bare letter."""
    return found[1] if (found := _CHOICE.fullmatch(plain(name))) else None


def language_of(name: str) -> str | None:
    return _LANGUAGE_NAMES.get(re.sub(r"^(text|sentence)_|_(text|sentence)$", "", plain(name)))


def parallel_files(path: Path) -> dict[str, Path]:
    """By language or side, this file and then those beside it that are named alike: train.de and train.en."""
    parts = _NAME_PART.split(path.name)
    for at in reversed(range(len(parts))):
        if language_of(parts[at]) or parts[at].lower() in _SIDES:
            sides = _LANGUAGE_NAMES if language_of(parts[at]) else _SIDES
            spelt = (side.title() if parts[at].istitle() else side for side in sides)
            named = {side: path.with_name("".join([*parts[:at], side, *parts[at + 1 :]])) for side in spelt}
            found = {parts[at]: path} | {side: other for side, other in named.items() if other.is_file()}
            return found if len(found) > 1 else {}
    return {}
