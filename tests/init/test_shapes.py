"""The field's usual shapes. Their columns follow each data set's public description, and the rows are invented."""

import json
import re
from pathlib import Path

import pytest
import xlsxwriter

from benchmark import InputError
from benchmark.sweep.sweep import open_sweep
from tests.support.init import command, examples_of, save, written_task

PLACES = ("barn", "mill", "yard", "attic")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(make, count=12):
    """`make` is given a row's number, a statement, a question about it and the answer."""
    return [make(n, f"Cart {n} is in the {PLACES[n % 4]}.", f"Where is cart {n}?", PLACES[n % 4]) for n in range(count)]


S, Q = "Cart 0 is in the barn.", "Where is cart 0?"
OPTIONS = list(PLACES)
SHAPES = {
    "openai.jsonl": (
        lambda n, s, q, a: {
            "prompt": q,
            "messages": [{"role": "user", "content": q}, {"role": "assistant", "content": s}],
        },
        (f"User: {Q}\nAssistant:", [S], "chrf"),
    ),
    "sharegpt.jsonl": (
        lambda n, s, q, a: {
            "id": f"c{n}",
            "conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": s}],
        },
        (f"User: {Q}\nAssistant:", [S], "chrf"),
    ),
    "alpaca.jsonl": (
        lambda n, s, q, a: {"output": s, "instruction": q, **({"input": "Be brief."} if n else {}), "text": f"{q} {s}"},
        (f"{Q}\n\n", [S], "chrf"),
    ),
    "dolly.jsonl": (
        lambda n, s, q, a: {"instruction": q, "context": "" if n % 2 else "A farm.", "response": s, "category": a},
        (f"{Q}\n\nA farm.", [S], "chrf"),
    ),
    "squad.jsonl": (
        lambda n, s, q, a: {
            "id": n,
            "title": "Carts",
            "context": s,
            "question": q,
            "answers": {"text": [a, f"the {a}"], "answer_start": [17, 13]},
        },
        (f"question: {Q} context: {S}", ["barn", "the barn"], "exact_match"),
    ),
    "squad2.jsonl": (
        lambda n, s, q, a: {"context": s, "question": q, "answers": [{"text": a, "answer_start": 17}] * bool(n)},
        (f"question: {Q} context: {S}", ["unanswerable"], "exact_match"),
    ),
    "nq_open.jsonl": (lambda n, s, q, a: {"question": q, "answer": [a, "farm"]}, (Q, ["barn", "farm"], "exact_match")),
    "references.csv": (
        lambda n, s, q, a: {"question": q, "answer1": a, "answer2": "farm" * (not n)},
        (Q, ["barn", "farm"], "exact_match"),
    ),
    "gsm8k.jsonl": (lambda n, s, q, a: {"question": q, "answer": f"{s}\n#### {n + 7}"}, (Q, ["7"], "accuracy")),
    "scitldr.jsonl": (
        lambda n, s, q, a: {"source": [q, s], "source_labels": [0, 1], "paper_id": f"p{n}", "target": [s]},
        (f"{Q} {S}", [S], "chrf"),
    ),
    "letters.csv": (
        lambda n, s, q, a: {"Question": q, **dict(zip("ABCD", PLACES, strict=True)), "Answer": "ABCD"[n % 4]},
        (Q, ["barn"], "accuracy", OPTIONS),
    ),
    "mmlu.jsonl": (
        lambda n, s, q, a: {"question": q, "choices": OPTIONS, "answer": n % 4},
        (Q, ["barn"], "accuracy", OPTIONS),
    ),
    "arc.jsonl": (
        lambda n, s, q, a: {
            "question": q,
            "choices": {"text": OPTIONS, "label": [*"ABCD"]},
            "answerKey": "ABCD"[n % 4],
        },
        (Q, ["barn"], "accuracy", OPTIONS),
    ),
    "commonsense.jsonl": (
        lambda n, s, q, a: {
            "answerKey": "ABCD"[n % 4],
            "question": {"stem": q, "choices": [{"label": "ABCD"[at], "text": PLACES[at]} for at in range(4)]},
        },
        (Q, ["barn"], "accuracy", OPTIONS),
    ),
    "winogrande.jsonl": (
        lambda n, s, q, a: {"sentence": s, "option1": "barn", "option2": "mill", "answer": str(n % 2 + 1)},
        (S, ["barn"], "accuracy", ["barn", "mill"]),
    ),
    "sciq.csv": (
        lambda n, s, q, a: {"question": q, "distractor1": "sea", "distractor2": "sky", "correct_answer": a},
        (Q, ["barn"], "accuracy", ["sea", "sky", "barn"]),
    ),
    "gpqa.csv": (
        lambda n, s, q, a: {"Question": q, "Correct Answer": a, "Incorrect Answer 1": s, "Incorrect Answer 2": "sky"},
        (Q, ["barn"], "accuracy", [S, "sky", "barn"]),
    ),
    "quiz.csv": (
        lambda n, s, q, a: {"Question": q, "Option A": "barn", "Option B": "mill", "Correct Option": "AB"[n % 2]},
        (Q, ["barn"], "accuracy", ["barn", "mill"]),
    ),
    "quiz.jsonl": (
        lambda n, s, q, a: {"question": q, "answers": OPTIONS, "label": n % 4},
        (Q, ["barn"], "accuracy", OPTIONS),
    ),
    "turn.csv": (
        lambda n, s, q, a: {"system": "Be very brief.", "user": q, "assistant": s},
        (f"Be very brief.\n\n{Q}", [S], "chrf"),
    ),
    "wnut.jsonl": (
        lambda n, s, q, a: {"id": n, "tokens": ["Old", a, str(n)], "tags": ["B-loc", "I-loc", "O"]},
        ("Old barn 0", ["loc: Old barn"], "entity_f1"),
    ),
    "bioes.csv": (
        lambda n, s, q, a: {"sentence": f"Ann Old {a} {n}", "labels": "S-PER B-LOC E-LOC O"},
        ("Ann Old barn 0", ["PER: Ann; LOC: Old barn"], "entity_f1"),
    ),
    "wmt.jsonl": (
        lambda n, s, q, a: {"translation": {"de": f"Der Karren {n} steht.", "en": s}},
        ("translate German to English: Der Karren 0 steht.", [S], "chrf"),
    ),
    "unspaced.csv": (
        lambda n, s, q, a: {"text": s, "output": f"第{n}辆马车放在院子里。"},
        (S, ["第0辆马车放在院子里。"], "chrf"),
    ),
    "setfit.jsonl": (lambda n, s, q, a: {"text": s, "label": n % 4, "label_text": a}, (S, ["barn"], "accuracy")),
    "multirc.jsonl": (
        lambda n, s, q, a: {"paragraph": s, "answer": f"In it, {n}", "idx": {"answer": n}, "label": n % 2},
        (f"paragraph: {S} answer: In it, 0", ["0"], "accuracy"),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_usual_shape_gives_its_examples(name):
    make, (input, references, metric, *choices) = SHAPES[name]
    task = written_task(save(name, rows(make)))
    first, *others = examples_of(task)
    assert (first.input, first.references, task.metrics[0]) == (input, references, metric)
    assert ([*first.choices], len(others)) == (choices[0] if choices else [], 11)


def test_a_key_that_the_first_row_lacks_is_seen_and_a_rationale_comes_before_its_result():
    assert examples_of(written_task(save("a.jsonl", rows(SHAPES["alpaca.jsonl"][0]))))[1].input.endswith("\nBe brief.")
    Path("e.yaml").unlink()
    assert (
        examples_of(written_task(save("b.jsonl", rows(SHAPES["gsm8k.jsonl"][0]))))[0].target == f"{S} The answer is 7."
    )


def test_squads_own_file_keeps_the_questions_on_one_text_together():
    def paragraph(n, s, q, a):
        return {"context": s, "qas": [{"question": each, "answers": [{"text": a}]} for each in (q, f"Say: {q}")]}

    Path("a.json").write_text(
        json.dumps({"data": [{"title": "Carts", "paragraphs": rows(paragraph, 20)}], "version": 1})
    )
    task = written_task("a.json")
    assert (len(examples_of(task)), task.group, task.extractive) == (40, "context", True)


QUOTED = '"It is {}, he said'
GLUE = {
    "sentence\tlabel": ("{s}\t{c}", "{s}", "accuracy"),
    "Quality\t#1 ID\t#2 ID\t#1 String\t#2 String": (
        "{c}\t{n}\t1{n}\t{s}\t{t}",
        "#1 String: {s} #2 String: {t}",
        "accuracy",
    ),
    "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate": (
        "{n}\t1{n}\t2{n}\t{s}\t{t}\t{c}",
        "question1: {s} question2: {t}",
        "accuracy",
    ),
    "index\tgenre\tfilename\tyear\told_index\tsource1\tsource2\tsentence1\tsentence2\tscore": (
        "{n}\tnews\tMSRvid\t2012test\t{n}\tnone\tnone\t{s}\t{t}\t{c}.{n}",
        "sentence1: {s} sentence2: {t}",
        "pearson",
    ),
    "index\tpromptID\tpairID\tgenre\tsentence1_parse\tsentence1\tsentence2\tlabel1\tgold_label": (
        "{n}\t{n}\t{n}e\ttravel\t( ROOT it )\t{s}\t{t}\tclass{c}\tclass{c}",
        "sentence1: {s} sentence2: {t}",
        "accuracy",
    ),
    "": ("gj0{c}\t{c}\t{star}\t{s}", "{s}", "accuracy"),
}


@pytest.mark.parametrize("header", GLUE)
def test_glues_files_keep_their_bare_quotes(header):
    row, input, metric = GLUE[header]
    values = [
        {"n": n, "c": n % 2, "star": "*" * (n % 2), "s": QUOTED.format(n), "t": f'Not {n} at all"'} for n in range(12)
    ]
    Path("a.tsv").write_text("\n".join([header, *(row.format(**each) for each in values)]))
    task = written_task("a.tsv", "" if header else "--columns source,label,mark,sentence")
    assert [each.input for each in examples_of(task)] == [input.format(**each) for each in values]
    assert task.metrics[0] == metric


def test_conll_columns_are_entities_whatever_the_suffix():
    Path("train.txt").write_text("".join(f"Ann NNP B-NP B-PER\nleft VBD B-VP O\n{n} CD B-NP O\n\n" for n in range(5)))
    assert examples_of(written_task("train.txt"))[4].references == ["PER: Ann"]


def test_the_hubs_parquet_files_name_their_classes():
    from datasets import ClassLabel, Dataset, Features, List, Value

    kinds = {"tokens": List(Value("string")), "pos_tags": List(Value("int8"))}
    kinds["ner_tags"] = List(ClassLabel(names=["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))
    tagged = rows(lambda n, s, q, a: {"tokens": [a, str(n)], "pos_tags": [5, 6], "ner_tags": [3, 0]})
    Dataset.from_list(tagged, Features(kinds)).to_parquet("tags.parquet")
    assert examples_of(written_task("tags.parquet"))[0].references == ["LOC: barn"]
    Path("e.yaml").unlink()
    labelled = Dataset.from_list(rows(lambda n, s, q, a: {"text": s, "label": n % 2}))
    labelled.cast_column("label", ClassLabel(names=["neg", "pos"])).to_parquet("labels.parquet")
    assert examples_of(written_task("labels.parquet"))[1].references == ["pos"]


@pytest.mark.parametrize(
    ("source", "flags", "first"),
    [
        ("train.en", "--target de --validation dev.en", ("translate English to German: en 0", "de 0")),
        ("dev.de", "", ("translate German to English: de 0", "en 0")),
        ("train.*", "--input fr --target de", ("translate French to German: fr 0", "de 0")),
        ("in.txt", "--target out.txt", ("in 0", "out 0")),
    ],
)
def test_parallel_files_are_found_by_their_names(source, flags, first):
    for name in ("train.en", "train.de", "train.fr", "dev.en", "dev.de", "in.txt", "out.txt"):
        word = re.sub(r"train|dev|txt|\.", "", name)
        Path(name).write_text("".join(f"{word} {n}\n" for n in range(6)))
    example = examples_of(written_task(source, flags + " --metric chrf"))[0]
    assert (example.input, example.target) == first


TICKETS = rows(lambda n, s, q, a: {"Ticket": s, "Queue": a})


@pytest.mark.parametrize(
    ("above", "separator"),
    [("Export of the year, March 2024\n", ","), ("Tickets,\n,\n", ","), ("# by Ann\n# today\n", ";"), ("sep=|\n", "|")],
)
def test_a_title_is_skipped(above, separator):
    assert len(examples_of(written_task(save("a.csv", TICKETS, above, delimiter=separator)))) == 12


def test_a_spreadsheet_gives_the_task_of_its_csv_file():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet("Read me").write_column(0, 0, ["Exported today", "by Ann"])
        sheet = book.add_worksheet()
        for line, cells in enumerate([["Tickets"], [], [*TICKETS[0]], *(row.values() for row in TICKETS)]):
            sheet.write_row(line, 1, cells)
    task = written_task("a.xlsx")
    assert (task.input, task.target, task.labels) == ("{Ticket}", "{Queue}", ("attic", "barn", "mill", "yard"))


CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
UNSURE = {
    "two_answers.csv": (
        lambda n, s, q, a: {"text": s, "summary": q, "score": n},
        "--input text --target score --metric pearson",
    ),
    "a_feature.csv": (lambda n, s, q, a: {"text": s, "firm": a, "label": n % 3}, "--input text --input firm"),
    "a_number.csv": (lambda n, s, q, a: {"text": s, "wheels": n, "label": a}, "--input text"),
    "two_classes.csv": (lambda n, s, q, a: {"text": s, "place": a, "side": n % 3}, "--input text --target place"),
    "languages.csv": (lambda n, s, q, a: {"en": s, "de": q, "fr": s + q}, "--input en --target fr"),
    "genres.csv": (lambda n, s, q, a: {"text": s, "genre": a}, "--target genre"),
    "news.csv": (lambda n, s, q, a: {"summary": s, "category": a}, "--target category"),
    "grades.csv": (lambda n, s, q, a: {"answer": s, "grade": "AB"[n % 2]}, "--target grade"),
    "teams.csv": (lambda n, s, q, a: {"text": s, "team_id": n % 3}, "--target team_id"),
    "types.csv": (lambda n, s, q, a: {"text": s, "type": a, "side": n % 3}, "--input text --target type"),
    "names.jsonl": (lambda n, s, q, a: {"text": s, "aliases": [a, "farm"]}, "--target aliases"),
    "pandas.csv": (lambda n, s, q, a: {"question": q, "facts": [s, s], "answer": a}, "--input question"),
    "medmcqa.csv": (lambda n, s, q, a: {"question": q, "answer": a, "exp": s}, "--input question --target answer"),
    "ages.csv": (lambda n, s, q, a: {"text": s, "age": 7 * n}, "--metric pearson"),
    "commas.csv": (lambda n, s, q, a: {"text": s, "score": f"{n},25"}, "--metric accuracy"),
    "units.csv": (lambda n, s, q, a: {"text": s, "score": f"{n}.5 %"}, "--metric accuracy"),
    "chats.jsonl": (lambda n, s, q, a: {"chosen": CHAT, "rejected": CHAT}, "--messages chosen"),
    "system.jsonl": (lambda n, s, q, a: {"system": s, "messages": CHAT}, "--messages messages"),
    "numbered.jsonl": (lambda n, s, q, a: {"words": [a, str(n)], "ner_tags": [1, 0]}, "--labels LOC"),
    "positions.jsonl": (
        lambda n, s, q, a: {"question": q, "options": OPTIONS, "label": 1 + n % 2},
        "--target-is index",
    ),
}


@pytest.mark.parametrize("name", UNSURE)
def test_where_it_is_unsure_it_names_a_flag_that_settles_it(name):
    make, flags = UNSURE[name]
    with pytest.raises(InputError, match=flags.split()[0]):
        command("init", save(name, rows(make)))
    assert len(examples_of(written_task(name, flags))) == 12


LINES = "".join(f"Cart {n} is in the yard.\t{n % 2}\n" for n in range(12))
REFUSED = [
    ("a.tsv", LINES, r":1: .* no header.*--columns"),
    ("a.csv", "cat,Katze\ndog,Hund\nowl,Eule\n", "no header"),
    ("a.tsv", f"send a message\t0\n{LINES}", ":1: .* no header"),
    ("a.txt", "".join(f"{n % 2} cart {n} is late\n" for n in range(12)), "a label beside its text"),
    ("a.txt", "der Karren ||| the cart\nder Hof ||| the yard\n", "look like pairs"),
    ("a.xml", "<rows>\n<row>It is late.</row>\n</rows>\n", "looks like XML"),
    ("a.csv", 'text,labels\nIt is late.,"[0, 4]"\nIt broke.,[2]\n', '"labels" holds lists'),
    ("a.jsonl", '{"chosen": "Hi. Hello", "rejected": "Hi. Go"}\n' * 2, "no column with text is left"),
    ("a.jsonl", json.dumps({"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}) * 2, "no plain text"),
    ("a.txt", LINES, "looks like a table.*--columns.*--text text"),
    ("a.txt", '{"text": "a"}\n{"text": "b"}\n', r"End its name in \.jsonl"),
    ("a.conllu", "".join(f"1 cart{n} NOUN\n2 rolls VERB\n3 on ADP\n\n" for n in range(4)), "only tags of entities"),
    ("a.csv", "word,tag\n" + "Ann,B-PER\nleft,O\n" * 4, "holds tags of entities"),
    ("a.tsv", f"text\tlabel\n{LINES}Total\t6\n", ":14: .* totals"),
    ("a.tsv", f"text\tlabel\n{LINES * 2}It broke.\t#DIV/0!\n", ':26: .* "#DIV/0!" is not a plain'),
    ("a.csv", "text,label\nIt is late.,bad\nIt broke.,bad.\n", ":3: .* two classes"),
    ("a.tsv", f"text\tlabel\n\t-\n{LINES}", ":2: .* units"),
    ("a.tsv", f"text\tlabel\n(words)\t(0 or 1)\n{LINES}", ":2: .* units"),
    ("a.jsonl", '{"text": "a b", "summary": "c"}\n{"text": "d e", "summary": NaN}', ":2: the target .* is empty"),
    ("a.jsonl", '{"text": "a b", "label": 0}\n{"label": 1}', ':2: no column "text"'),
    ("a.jsonl", '{"text": "a b", "labels": ["x", "y"]}\n' * 2, "several labels"),
    ("a.jsonl", '{"questions": ["Who is it?", "And why?"], "answers": ["Ann", "So"]}\n' * 2, "several examples"),
    ("a.csv", "messages\n\"[{'role': 'user', 'content': 'Hi'}]\"\n", "not running text"),
    ("a.json", json.dumps({"rows": [{"question": "Who is it?", "answer": "Ann"}] * 3}), "it is one object"),
    ("a.csv", "question,answers\nWho is it?,\"['Ann', 'she']\"\n", "lists or objects as text"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_what_would_be_misread_is_refused_with_its_cause(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        command("init", name)


def test_a_header_does_not_become_an_example_under_columns():
    with pytest.raises(InputError, match="looks like a header"):
        command("init", save("a.csv", TICKETS), "--columns", "text,label")


def test_a_column_of_splits_is_warned_of():
    source = save("a.csv", rows(lambda n, s, q, a: {"text": s, "label": a, "split": ["train", "test"][n % 2]}))
    assert "--validation" in command("init", source).stderr


def test_the_names_of_numbered_tags_give_their_types():
    source = save("a.jsonl", rows(lambda n, s, q, a: {"tokens": ["Ann", "Lee", a], "tags": [1, 2, 3]}))
    with pytest.raises(InputError, match="another order"):
        command("init", source, "--labels", "O,B-PER,B-LOC,I-PER,I-LOC")
    task = written_task(source, "--labels O,B-PER,I-PER,B-LOC,I-LOC")
    assert examples_of(task)[0].references == ["PER: Ann Lee; LOC: barn"]
    Path("e.yaml").write_text(Path("e.yaml").read_text().replace('["PER", "LOC"]', "[O, B-PER, I-PER]"))
    with pytest.raises(InputError, match="lists the types"):
        open_sweep("e.yaml")


def test_a_table_in_plain_text_is_a_corpus_when_the_user_says_so():
    Path("a.txt").write_text(LINES)
    command("init", "a.txt", "--text", "text")
    assert open_sweep("a.yaml").experiment.arms[0].settings.pretrain.corpus.path == "a.txt"


def test_named_columns_reach_the_steps_that_prepare_the_data(prepared):
    """Both tasks share a workspace, so the names must be a part of the steps' ids too."""
    Path("a.tsv").write_text("".join(f"left {n}\tright {n}\n" for n in range(30)))
    for columns, side in ((["a", "b"], "left"), (["b", "a"], "right")):
        task = {"name": "t", "train": "a.tsv", "columns": columns, "input": "{a}", "target": "{b}"}
        assert {row["input"].split()[0] for row in prepared({"tasks": [task]}).rows("train")} == {side}
