"""Bad input exits with 2 before any training, with one message that names the place and the fix."""

import re

import pytest

from tests.support.harness import Project

FILE = """\
scale: smoke
settings:
  tokenizer.kind: bytes
  pretrain.corpus: corpus.txt
  model: {d_model: 16, heads: 2}
  tasks:
    - name: reverse
      train: train.jsonl
      validation: validation.jsonl
      input: "{text}"
      target: "{reversed}"
      metrics: [chrf]
arms:
  spans: {}
  bert: {pretrain.objective: bert_style}
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "e.yaml").write_text(FILE)
    return project


def refusal(project, *arguments):
    done = project.command(*arguments, expect=2)
    (message,) = done.stderr.splitlines()
    assert done.stdout == ""
    assert not list(project.folder.glob("runs/*/*/progress.jsonl")) + list(project.folder.glob("reports/*"))
    return message


@pytest.mark.parametrize(
    ("right", "wrong", "place", "fix"),
    [
        ("pretrain.objective", "pretrain.objectve", 'e.yaml:15: arm "bert"', 'Did you mean "pretrain.objective"?'),
        ("bert_style", "bert_stile", 'e.yaml:15: arm "bert"', 'Did you mean "bert_style"?'),
        ("[chrf]", "[blue]", 'e.yaml:12: task "reverse"', 'Did you mean "bleu"?'),
        ("corpus.txt", "corpos.txt", "e.yaml:4", 'Did you mean "corpus.txt"?'),
        ("train.jsonl", "train.json", 'e.yaml:8: task "reverse"', 'Did you mean "train.jsonl"?'),
        ("{reversed}", "{reverse}", 'e.yaml:7: task "reverse"', 'Did you mean "reversed"?'),
        ("validation: v", "test: v", 'e.yaml:7: task "reverse"', 'Name its file with "validation:"'),
        ("heads: 2", "heads: 3", "e.yaml:5", "Make d_model a multiple of heads."),
        ("spans: {}", "spans: {finetune.batch_size: 0}", 'e.yaml:14: arm "spans"', "must be at least 1."),
    ],
)
def test_a_mistake_in_the_file_creates_nothing(project, right, wrong, place, fix):
    (project.folder / "e.yaml").write_text(FILE.replace(right, wrong))
    message = refusal(project, "run", "e.yaml")
    assert message.startswith(f"{place}: ")
    assert fix in message
    assert not (project.folder / "runs").exists()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("run objectivs", 'Did you mean "objectives"?'),
        ("run e.yaml absent.yaml", '"absent.yaml" is neither a file nor a shipped experiment'),
        ("run e.yaml --set model.layrs=1", '--set model.layrs=1: unknown setting "model.layrs". Did you mean'),
        ("run e.yaml --arms spans,bret", '--arms: unknown arm "bret". Did you mean "bert"?'),
        ("run e.yaml --scale smok", '--scale: unknown scale "smok". Did you mean "smoke"?'),
        ("run e.yaml --until train", '--until: unknown stage "train"'),
        ("run e.yaml --slurm partition=long", "--launcher slurm"),
        ("run e.yaml --set model.d_model=1e7", "Lower model.d_model"),
        ("report e.yaml", "Run it first"),
        ("clean", "there is no workspace"),
    ],
)
def test_a_mistake_on_the_command_line_creates_nothing(project, command, expected):
    assert expected in refusal(project, *command.split())
    assert not (project.folder / "runs").exists()


@pytest.mark.parametrize("split", ["train", "validation"])
def test_a_correlation_refuses_a_word_among_its_targets(project, split):
    (project.folder / "e.yaml").write_text(FILE.replace("[chrf]", "[chrf, spearman]"))
    rows = '{"text": "a", "reversed": 2.5}\n{"text": "b", "reversed": "-1"}\n'
    for name in ("train", "validation"):
        (project.folder / f"{name}.jsonl").write_text(rows + '{"text": "c", "reversed": "n/a"}' * (name == split))
    assert f'{split}.jsonl:3: a correlation needs targets such as 2.5, not "n/a"' in refusal(project, "run", "e.yaml")


@pytest.mark.slow
def test_a_bad_row_at_the_end_of_the_data_stops_the_run_before_pretraining(project):
    with (project.folder / "validation.jsonl").open("a") as file:
        file.write('{"text": "no target"}\n')
    done = project.command("run", "e.yaml", expect=2)
    assert done.stderr.count("validation.jsonl:13: the target {reversed} is empty") == 1
    assert done.stderr.splitlines()[-1].startswith('e.yaml:7: task "reverse": ')
    assert not list(project.folder.glob("runs/*/*/progress.jsonl"))


def test_the_test_split_is_refused_before_training_and_with_hidden_labels(tmp_path):
    project = Project(tmp_path)
    done = project.command("run", "objectives", "--scale", "smoke", "--split", "test", expect=2)
    assert "--split test trains nothing" in done.stderr
    assert "replace_spans: fine-tune sentiment, seed 0, and 29 more" in done.stderr
    done = project.command("run", "objectives", "--split", "test", "--set", "tasks=[glue]", expect=2)
    assert "labels of its test split are hidden" in done.stderr
    assert not (tmp_path / "runs").exists()


def test_a_corpus_that_is_too_small_for_its_repeats_stops_the_run_before_any_arm_trains(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "corpus.txt").write_text("a" * 100)
    project.write(arms={"all": {}, "twice": {"pretrain.repeats": 2}})
    assert "takes 276 tokens, but 100 are read" in project.command("run", "tiny.yaml", expect=2).stderr
    assert not list(tmp_path.glob("runs/*/*/progress.jsonl"))


def test_with_no_hub_one_message_says_where_to_put_all_the_data(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "BENCHMARK_DATA": ""}
    data = ("--set", "pretrain.corpus=wikipedia_en", "--set", "tasks=[sst2, multi30k_de_en, squad]")
    done = Project(tmp_path).command("run", "baseline", *data, "--workers", 1, env=offline, expect=2)
    assert re.findall(r"in DIR/(\w+)$", done.stderr, re.M) == ["wikipedia_en", "sst2", "multi30k", "squad"]
