"""Tasks with `messages`, from their rows to their examples, and the messages that tasks are refused with."""

import re

import pytest

from benchmark import InputError
from benchmark.experiment.arms import as_scored

TASK = {"name": "chat", "train": "data/train.jsonl", "validation": "data/dev.jsonl", "messages": "turns"}


def talk(*said, system=None, keys=("role", "content"), roles=("user", "assistant")):
    turns = [("system", system)] * bool(system) + [(roles[at % 2], text) for at, text in enumerate(said)]
    return {"turns": [dict(zip(keys, turn, strict=True)) for turn in turns]}


@pytest.fixture
def chats(prepared):
    def chats(train, dev, settings=None, **keys):
        return prepared({"tasks": [TASK | keys]} | (settings or {}), {"train.jsonl": train, "dev.jsonl": dev})

    return chats


def pairs(rows):
    return [(row["input"], *row["references"]) for row in rows]


@pytest.mark.parametrize("form", [{}, {"keys": ("from", "value"), "roles": ("human", "gpt")}])
def test_every_answer_is_learnt_and_the_last_is_scored(chats, form):
    found = chats([talk("A?", "B.", "C?", "D.", "Bye", system="S", **form)], [talk("E?", "F.", "G?", "H.", **form)])
    assert pairs(found.rows("train")) == [
        ("System: S\nUser: A?\nAssistant:", "B."),
        ("System: S\nUser: A?\nAssistant: B.\nUser: C?\nAssistant:", "D."),
    ]
    assert pairs(found.rows("validation")) == [("User: E?\nAssistant: F.\nUser: G?\nAssistant:", "H.")]


def test_with_labels_only_the_last_answer_is_one(chats):
    found = chats([talk("Hi", "Hello", "Wet?", "YES")], [talk("Dry?", "no")], labels=["no", "yes"])
    assert [row["references"] for row in found.rows("train")] == [["yes"]]


def test_a_conversation_that_holds_a_scored_turn_is_not_trained_on(chats):
    train = [talk("Hi", "Hello", "Wet?", "Yes", "Why?", "Rain"), talk("Hi", "Hello", "Cold?", "No")]
    found = chats(train, [talk("hi", "hello", "wet?", "Very", keys=("from", "value"))])
    assert [row["references"][0] for row in found.rows("train")] == ["Hello", "No"]


def test_no_split_divides_a_conversation_or_the_answers_to_one_question(prepared):
    rows = [talk("Hi", "Hello", f"Box {number // 2}?", f"Lid {number}") for number in range(80)]
    task = {"name": "chat", "train": "data/all.jsonl", "messages": "{turns}"}
    found = prepared({"tasks": [task]}, {"all.jsonl": rows})
    parts = [found.rows("train", "rest"), found.rows("train", "held_out"), found.rows("validation"), found.rows("test")]
    boxes = [re.findall(r"Box (\d+)", " ".join(row["input"] for row in part)) for part in parts]
    assert list(map(len, boxes)) == [58, 6, 8, 8]
    assert sum(len(set(each)) for each in boxes) == 40
    assert len(parts[0]) == 2 * 58


def test_a_long_conversation_loses_its_oldest_turns_and_keeps_its_system_prompt(chats):
    kept = "System: S\nUser: two\nAssistant: 2\nUser: three\nAssistant:"
    for length, expected in ((len(kept) + 1, kept), (len(kept), "System: S\nUser: three\nAssistant:")):
        dev = [talk("one", "1", "two", "2", "three", "3", system="S")]
        found = chats([talk("a", "b")], dev, {"finetune.input_length": length})
        found.task = as_scored(found.arm, found.task, found.task)
        assert pairs(found.rows("validation")) == [(expected, "3")]
        assert found.run(found.step("validation"))["shortened"] == 1


def test_shots_are_earlier_turns(chats):
    found = chats([talk("a", "b", system="T")], [talk("c", "d", system="S")], {"evaluate.shots": 1})
    found.task = as_scored(found.arm, found.task, found.task)
    assert pairs(found.rows("validation")) == [("System: S\nUser: a\nAssistant: b\nUser: c\nAssistant:", "d")]


@pytest.mark.parametrize(
    ("turns", "message"),
    [
        ("Hello", '"turns" must hold a list of messages'),
        ([], '"turns" must hold a list of messages'),
        (["Hi", "Hello"], 'message 1 of "turns" needs the keys "role" and "content"'),
        (talk("Hi", "4", roles=("user", "tool"))["turns"], 'message 2 of "turns" is from "tool"'),
        (talk("Hi", None)["turns"], 'message 2 of "turns" has no plain text in "content"'),
        (talk("Hi")["turns"], 'in "turns", the assistant never answers the user'),
    ],
)
def test_a_bad_conversation_is_refused_with_its_line(chats, turns, message):
    with pytest.raises(InputError, match=re.escape(f"train.jsonl:2: {message}")):
        chats([talk("a", "b"), {"turns": turns}], [talk("c", "d")]).rows("train")


PLAIN = {"messages": None, "input": "{a}", "target": "{b}"}
TAGS = {"messages": None, "entities": ["place"]}


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        ({"input": "{a}"}, "a task with messages takes no input. Remove input."),
        (PLAIN | {"labels": ["{a}", "{b}"]}, 'write choices in place of labels, as in choices: ["{a}", "{b}"].'),
        (PLAIN | {"labels": [{"a": None}, {"b": None}]}, 'as in choices: ["{a}", "{b}"].'),
        (PLAIN | {"labels": "{options}"}, 'as in choices: ["{a}", "{b}"].'),
        # In each of these, the usual advice would only lead to an error that advises the way back.
        ({"labels": ["{a}", "{b}"]}, "Write each out, as in labels: [negative, positive]."),
        (PLAIN | {"input": ""}, "in place of input and target, and running text is a corpus."),
        (PLAIN | {"target": " "}, 'target is empty. Give a template of columns, such as "{text}".'),
        (PLAIN | {"name": ""}, "name is empty. Give it a value."),
        (PLAIN | {"validation": ""}, "validation is empty. Give it a value."),
        (PLAIN | {"input": "say it:"}, 'Put the column in braces, as in "{text}".'),
        (PLAIN | {"labels": ["x", "y"], "metrics": "choice_probability"}, "with labels. Choose another metric."),
        (PLAIN | {"labels": ["x", "y"], "target_is": "index"}, "names a choice. Remove it."),
        (TAGS | {"metrics": "f1"}, "does not score a task with entities. Choose another metric."),
        ({"metrics": "choice_probability"}, "does not score a task with messages. Choose another metric."),
    ],
)
def test_the_advice_leads_out(chats, keys, ending):
    with pytest.raises(InputError, match=re.escape(ending) + "$"):
        chats([talk("a", "b")], [talk("c", "d")], **keys)


def test_no_advice_is_to_remove_what_the_catalogue_gave(prepared):
    with pytest.raises(InputError, match=re.escape("has labels, and so takes no choices. Remove choices")):
        prepared({"tasks": [{"name": "sentiment", "choices": ["{a}", "{b}"]}]})
