import gzip
import json
from pathlib import Path

import pytest

from benchmark import InputError
from benchmark.experiment.loading import Options, load_experiment
from benchmark.sweep.sweep import open_sweep
from tests.support.init import command, save, written_task

TICKETS = [
    {"id": n, "queue": ["billing", "support"][n % 2], "subject": f"about my order {n}", "body": f"it is late, {n} days"}
    for n in range(8)
]
FORM = ("subject: {subject} body: {body}", "{queue}", ("billing", "support"), "accuracy")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def guessed(source, *flags, to="e.yaml"):
    """Planning reads the first record through the templates and labels."""
    command("init", source, "--to", to, "--validation", source, *flags)
    (task,) = open_sweep(to).experiment.arms[0].tasks
    return task.input, task.target, task.labels, task.metrics[0]


@pytest.mark.parametrize("name", ["a.csv", "excel.CSV", "a.tsv", "a.jsonl.gz", "a.json", "a.parquet", "*.tsv"])
def test_every_format_gives_the_same_task(name):
    with_list = [row | {"tags": ["a", "b"]} for row in TICKETS]
    save("a.csv", TICKETS)
    save("excel.CSV", TICKETS, above="\ufeffTickets of May;;;\r\n;;;\r\n", delimiter=";")
    save("a.tsv", TICKETS, delimiter="\t")
    Path("a.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, with_list)).encode()))
    Path("a.json").write_text(json.dumps(TICKETS, indent=1))
    if name == "a.parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        pq.write_table(pa.Table.from_pylist(with_list), name)
    assert guessed(name, to="some/where/e.yaml") == FORM


def test_it_says_what_it_guessed_and_writes_a_short_file_beside_its_schema():
    done = command("init", save("tickets.csv", TICKETS))
    assert 'target: "{queue}"  # guessed: the one column of classes or numbers' in done.stdout
    assert "Left out: id (an id)" in done.stdout and "init --model" in done.stdout
    assert done.stdout.splitlines()[-4:] == [
        "  input:   subject: about my order 1 body: it is late, 1 days",
        "  target:  support",
        "",
        "Wrote tickets.yaml. Next: ablation-bench run tickets.yaml",
    ]
    first, *lines = Path("tickets.yaml").read_text().splitlines()
    assert len(lines) < 20
    assert not [line for line in lines if "validation" in line]
    assert Path(first.removeprefix("# yaml-language-server: $schema=")).read_text() == command("schema").stdout


@pytest.mark.parametrize(
    ("targets", "labels", "metric"),
    [
        (["10", "2", "2", "10", "-3", "2"], ("-3", "2", "10"), "accuracy"),
        (["1", "0", "1.0", "0.0", "1.00", "+1"], ("0", "1"), "accuracy"),
        (["très bon", "tre\u0300s\xa0 bon", "nul", "nul\u200b"], ("nul", "très bon"), "accuracy"),
        (["Yes", "no", "yes ", "NO"], ("no", "Yes"), "accuracy"),
        (["a", "b"] * 3000 + ["rare"], ("a", "b", "rare"), "accuracy"),
        (["0.5", "1.5"] * 4, None, "accuracy"),
        (list(range(-30, 30)), None, "accuracy"),
        (["Paris", "Rome", "New York"], None, "exact_match"),
        (["it is a long way", "and it is getting late"], None, "chrf"),
    ],
)
def test_labels_and_metric_follow_from_the_targets(targets, labels, metric):
    rows = [{"answer": target, "text": f"some words {n}"} for n, target in enumerate(targets)]
    assert guessed(save("a.csv", rows)) == ("{text}", "{answer}", labels, metric)


@pytest.mark.parametrize(
    ("labels", "count", "metric"),
    [
        ([*range(150)] * 2, 150, "accuracy"),
        ([f"ask_{n}" for n in range(150)], 150, "accuracy"),
        ([0.5, 1] * 4, 0, "pearson"),
    ],
)
def test_a_label_is_one_of_however_many_classes_unless_it_has_a_fraction(labels, count, metric):
    task = written_task(labelled("a.csv", labels))
    assert (len(task.labels or ()), task.metrics[0]) == (count, metric)


def test_two_files_may_spell_a_class_in_two_ways():
    task = written_task(labelled("a.csv", [0, 1] * 3), f"--validation {labelled('b.csv', [1.0, 0.0])}")
    assert task.labels == ("0", "1")
    with pytest.raises(InputError, match=r"none of its labels.*--labels"):
        command("init", "a.csv", "--validation", labelled("c.csv", ["bad", "good"]))


@pytest.mark.parametrize(("is_sorted", "labels"), [(False, ("0", "1")), (True, None)])
def test_only_the_start_of_a_large_file_is_read(is_sorted, labels):
    """Its last row is broken."""
    rows = (f"some words,{int(n > 100_500) if is_sorted else n % 2}\n" for n in range(101_000))
    Path("a.csv").write_text(f"text,label\n{''.join(rows)}a,b,c")
    assert ("is sorted" if is_sorted else "the first") in command("init", "a.csv").stderr
    assert load_experiment("a.yaml", Options()).arms[0].tasks[0].labels == labels


def labelled(name, labels):
    return save(name, [{"text": f"some words {n} of {name}", "label": label} for n, label in enumerate(labels)])


@pytest.mark.parametrize(
    ("trained", "scored", "message"),
    [
        ([0, 1] * 3, [-1, "-1.0"], "dev.csv: every target is -1"),
        ([0, 1] * 3, [0, -1], "dev.csv:3: the label is -1"),
        ([0.5, 1.5, 2.5], [-1, -1], "dev.csv: every target is -1"),
        ([-1, -1], [0, 1], "train.csv: every target is -1"),
    ],
)
def test_hidden_labels_are_refused(trained, scored, message):
    with pytest.raises(InputError, match=message):
        command("init", labelled("train.csv", trained), "--validation", labelled("dev.csv", scored))


def test_only_the_user_makes_minus_one_a_class():
    assert "train.csv:3: the label is -1" in command("init", labelled("train.csv", [1, -1] * 9)).stderr
    path = Path("train.yaml")
    assert load_experiment(path, Options()).arms[0].tasks[0].labels is None
    path.write_text(path.read_text().replace("# labels", "labels"))
    assert open_sweep(path).experiment.arms[0].tasks[0].labels == ("-1", "1")


def test_names_and_labels_stay_text():
    labels = ["#1", "007", "1e3", "[x], y", 'a: "b"\\', "line\nbreak", "no", "null", "}z{", "~", "日本\u2028語😀"]
    rows = [{'*Größe: "a" #b': f"some words {n}", "No\r\nnull": label} for n, label in enumerate(labels * 2)]
    assert guessed(save("~ünï: #1.csv", rows)) == ('{*Größe: "a" #b}', "{No null}", tuple(labels), "accuracy")


def test_flags_overrule_the_guesses():
    source = save("a.csv", [row | {"body": "café"} for row in TICKETS], encoding="cp1252")
    flags = ["--input", "queue", "--input", "({Body})", "--target", "Subject", "--encoding", "cp1252"]
    assert guessed(source, *flags) == ("queue: {queue} ({Body})", "{Subject}", None, "chrf")


def test_plain_text_is_a_corpus_even_under_a_catalogue_name():
    Path("reviews").write_text("some text\n")
    command("init", "reviews")
    assert open_sweep("reviews.yaml").experiment.arms[0].settings.pretrain.corpus.path == "./reviews"


def test_pages_with_no_likely_target_are_a_corpus():
    command("init", save("pages.csv", [{"title": f"Page {n}", "Text": f"It is the page {n}."} for n in range(4)]))
    corpus = open_sweep("pages.yaml").experiment.arms[0].settings.pretrain.corpus
    assert (corpus.path, corpus.text) == ("pages.csv", "Text")


def test_a_shipped_experiment_is_copied_and_a_file_is_extended():
    command("init", "objectives", "--to", "copy.yaml")
    command("init", "copy.yaml", "--to", "sub/child.yaml")
    command("init")
    shipped, copy, child, plain = (
        {arm.name: arm.settings for arm in load_experiment(source, Options()).arms}
        for source in ("objectives", "copy.yaml", "sub/child.yaml", "experiment.yaml")
    )
    assert shipped == copy == child
    assert list(plain) == ["pretrained", "scratch"]


def test_nothing_is_overwritten():
    for name in ("experiment.yaml", "experiment.schema.json"):
        Path(name).write_text("mine")
    with pytest.raises(InputError, match="never overwrites"):
        command("init")
    command("init", "--to", "new.yaml")
    assert Path("experiment.yaml").read_text() == Path("experiment.schema.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (b"a,b\n1,2", "objectivs", 'Did you mean "objectives"'),
        (b"a,b\n1,2", "objectives --target b", "Name a data file"),
        (b"text,label\n1,2", "a.csv --target lable", 'Did you mean "label"'),
        (b"a,b\n1,2", "a.csv --input {a", "--input: .* has no partner"),
        (b"a,b\n1,2", "a.csv --columns a,a", "--columns: give different names"),
        (b"a,b\n1,2", "a.csv --text a --target b", "Remove one"),
        (b"text,label\nhi,2", "a.csv --labels no,yes", '"2" is not one of the labels.*--labels'),
        (b"a,b\n1,2.5", "a.csv --metric person", 'Did you mean "pearson"'),
        (b"a,b\n1,2", "a.csv --validation b.csv", "--validation: there is no file"),
        (b"a,b\n1,2.5", "a.csv --to a.csv/e.yaml", "cannot be written"),
        (b"a,{b}\n1,2", "a.csv --input a", "Rename it"),
        (b"a,b\n1,2\n3", "a.csv", r"a\.csv:3: this row has 1 cell"),
        (b"a,b\ncaf\xe9,2", "a.csv", "--encoding"),
        (b"", "a.csv", "empty"),
    ],
)
def test_bad_input_writes_nothing(content, arguments, message):
    Path("a.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        command("init", *arguments.split())
    assert [path.name for path in Path().iterdir()] == ["a.csv"]
