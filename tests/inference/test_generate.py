"""`generate` on one small trained project. Steps and commands run in this process, which saves their imports."""

import gc
import html
import io
import json
import os
import pty
import re
import shutil
import signal
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmark import cli
from benchmark.canonical import canonical
from benchmark.data.tokenizers.subwords import load_tokenizer
from benchmark.inference.trained_model import TrainedModel
from benchmark.launchers.launcher import job_for
from benchmark.steps.step import lineage
from benchmark.sweep.sweep import open_sweep
from benchmark.workspace import Failure
from lightning_modules import ModelConfig, Pair
from tests.support.harness import TINY_SETTINGS, Project

MODEL = {"layers": 1, "d_model": 32, "d_ff": 32, "heads": 2, "dropout": 0.0}
REVERSE = TINY_SETTINGS["tasks"][0] | {"input": "reverse: {text}", "metrics": ["nll"]}
NAMES = REVERSE | {"name": "names", "train": "names.jsonl", "validation": "new_names.jsonl", "input": "{text}"}
SETTINGS = {
    "precision": "fp32",
    "pretrain": None,
    "tokenizer": {"kind": "words", "vocab_size": 300},
    "model": MODEL,
    "finetune": {"budget": {"steps": 30}, "batch_size": 16, "optimizer": {"name": "adamw", "lr": 0.02}},
    "finetune.selection": "last",
    "evaluate": {"max_length": 5, "batch_size": 5},
    "tasks": [REVERSE],
}
ARMS = {
    "plain": {},
    "beams": {"evaluate.beams": 3},
    "ensemble": {"ensemble.members": 2},
    "cut": {"finetune.input_length": 5, "model.layers": 2},
    "adapters": {"finetune.method": "adapters", "finetune.budget.steps": 10},
    "bytes": {"tokenizer.kind": "bytes", "model.architecture": "prefix_lm", "finetune.budget.steps": 10},
    "lstm": {"model.architecture": "lstm", "finetune.budget.steps": 10},
    "separate": {"model.architecture": "lstm_attention", "tokenizer.separate": True, "finetune.budget.steps": 10},
    "bf16": {"model.architecture": "pointer_generator", "precision": "bf16", "finetune.budget.steps": 10},
    "pointer": {"model.architecture": "pointer_generator", "tasks": [NAMES]},
}
GLUE = {"tasks": ["glue"], "evaluate.rank_labels": True, "finetune.selection": {"split": "validation", "checks": 4}}
OTHER_ARMS = {"glue": GLUE | {"finetune.budget.steps": 8}, "wild": {"finetune.optimizer.lr": 1e4}}
TUNE = {"trials": 2, "space": {"finetune.optimizer.lr": {"low": 1e-3, "high": 1e-2, "log": True}}}


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def sweep_of(folder, name="tiny", **options):
    return open_sweep(folder / f"{name}.yaml", workspace=folder / "runs", data_dir=folder / "data", **options)


def make(workspace, goals):
    with workspace.owned():
        for step in lineage(goals):
            has_diverged = any("diverged" in (workspace.result(each.id) or {}) for each in lineage([step]))
            if not workspace.has_files(step.id) and not has_diverged:
                job = job_for(step, workspace, 1, on_gpu=False)
                job.folder.mkdir(exist_ok=True)
                recipe = {"action": job.spec.action, **canonical(job.spec)}
                workspace.complete(job.id, job.spec.run(job).to_json(), recipe)


def predict(sweep):
    make(sweep.workspace, [run.predictions(task) for run in sweep.runs() for task in run.scores])


def predictions(sweep, arm):
    (path,) = sweep.prediction_files(sweep.plans[arm].runs[0]).values()
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("generate"))
    folder = project.folder
    for name, numbers in {"names": range(900), "new_names": range(900, 912)}.items():
        write_rows(folder / f"{name}.jsonl", [{"text": f"I am n{n} today", "reversed": f"hello n{n}"} for n in numbers])
    columns = ("sentence", "sentence1", "sentence2", "question", "question1", "question2", "hypothesis", "premise")
    rows = [dict.fromkeys(columns, f"{number}") | {"label": number % 2} for number in range(4)]
    for member in ("cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte"):
        sets = ["validation_matched", "validation_mismatched"] if member == "mnli" else ["validation"]
        for split in ("train", *sets):
            write_rows(folder / f"data/{member}/{split}.jsonl", rows)
    document = {"scale": "smoke", "seeds": [0, 1], "settings": SETTINGS}
    (folder / "tiny.yaml").write_text(json.dumps(document | {"arms": ARMS | OTHER_ARMS}))
    (folder / "tuned.yaml").write_text(json.dumps(document | {"arms": {"plain": {}}, "tune": TUNE}))
    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        predict(sweep_of(folder, seeds=[0]))
        predict(sweep_of(folder, seeds=[7], arms="plain"))
        yield folder
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.fixture
def command(folder, monkeypatch, capsys):
    def run(*arguments, stdin=b"", expect=0, cwd=folder):
        monkeypatch.chdir(cwd)
        monkeypatch.setattr(sys, "argv", ["ablation-bench", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)) if isinstance(stdin, bytes) else stdin)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main()
        done = capsys.readouterr()
        assert ended.value.code == expect, done
        return done

    handler, thresholds = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    yield run
    signal.signal(signal.SIGTERM, handler)
    gc.set_threshold(*thresholds)


@pytest.fixture
def generate(command):
    return lambda *arguments, name="tiny", **options: command(
        "generate", f"{name}.yaml", "--data-dir", "data", *arguments, **options
    )


@pytest.fixture
def explain(generate, tmp_path):
    def run(*arguments):
        done = generate("--json", "--explain", tmp_path / "why.html", *arguments)
        return json.loads(done.out)["outputs"], (tmp_path / "why.html").read_text(encoding="utf-8")

    return run


def answers(done):
    return [(row["input"], row["prediction"]) for row in json.loads(done.out)["outputs"]]


def expected(rows):
    return [(row["input"], row["prediction"]) for row in rows]


def maps(page):
    """By title: the rows' labels, the columns' labels and the weights on hover."""
    found = {}
    for title, figure in re.findall(r"<figcaption><b>(.*?)</b>(.*?)</figure>", page, re.S):
        rows = [html.unescape(label) for label in re.findall(r'<th scope="row"[^>]*>(.*?)</th>', figure)]
        columns = [html.unescape(label) for label in re.findall(r'<th scope="col"[^>]*><span>(.*?)</span>', figure)]
        weights = np.array(re.findall(r': ([\d.]+)"></td>', figure), float).reshape(len(rows), len(columns))
        found[title] = SimpleNamespace(rows=rows, columns=columns, weights=weights)
    return found


@pytest.mark.parametrize("arm", ARMS)
def test_it_gives_the_text_of_the_predictions_file(folder, generate, arm):
    rows = predictions(sweep_of(folder), arm)
    done = generate("--arm", arm, "--json", *(row["input"].removeprefix("reverse: ") for row in rows))
    assert answers(done) == expected(rows)


def test_the_arms_differ_enough_for_that_to_prove_something(folder):
    sweep = sweep_of(folder)
    by_arm = {arm: tuple(row["prediction"] for row in predictions(sweep, arm)) for arm in ARMS}
    assert len(set(by_arm.values())) == len(ARMS)
    assert len(set(by_arm["plain"])) > 3


def test_a_member_of_a_benchmark_has_its_own_checkpoint_and_labels(folder, generate):
    sweep = sweep_of(folder)
    (training,) = sweep.plans["glue"].runs[0].training().values()
    assert len(set(sweep.workspace.result(training.id)["chosen_by_task"])) > 1
    for member in ("cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "glue/rte"):
        rows = [row for row in predictions(sweep, "glue") if row["set"].startswith(member.removeprefix("glue/"))]
        done = generate("--arm", "glue", "--task", member, "--json", *(row["input"] for row in rows))
        assert answers(done) == expected(rows)


def test_a_tuned_arm_uses_what_tuning_chose(copy, generate):
    assert "not tuned and trained yet" in generate("a cat", name="tuned", cwd=copy, expect=2).err
    tuning = sweep_of(copy, "tuned", seeds=[0])
    make(tuning.workspace, tuning.plans["plain"].trial_goals())
    predict(sweep := sweep_of(copy, "tuned", seeds=[0]))
    rows = predictions(sweep, "plain")
    done = generate("--json", *(row["input"] for row in rows), name="tuned", cwd=copy)
    assert answers(done) == expected(rows) != expected(predictions(sweep_of(copy), "plain"))


def test_it_finds_another_seed_and_decodes_a_model_in_a_new_way(folder, generate):
    rows = predictions(sweep_of(folder, seeds=[7]), "plain")
    texts = [row["input"] for row in rows]
    assert answers(generate("--seed", 7, "--json", *texts)) == expected(rows) != answers(generate("--json", *texts))
    shorter = generate("--seed", 7, "--set", "evaluate.max_length=1", *texts).out
    assert shorter.splitlines() == [row["prediction"].partition(" ")[0] for row in rows]


def test_lines_of_standard_input_get_a_line_each_from_the_baseline(folder, generate):
    rows = predictions(sweep_of(folder), "plain")
    lines = "\r\n".join([*(row["input"] for row in rows), "", "a cat"])
    done = generate(stdin=lines.encode("utf-8-sig"))
    assert done.out.splitlines()[:-2] == [row["prediction"] for row in rows]


def test_a_terminal_is_answered_line_by_line(generate):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"a cat\nthe red dog\n\xff\n")
    with os.fdopen(terminal) as stdin:
        done = generate(stdin=stdin, expect=2)
    os.close(keyboard)
    assert done.out == generate("a cat", "the red dog").out
    assert "text 3 is not UTF-8" in done.err


@pytest.mark.parametrize(
    ("template", "text", "input"),
    [
        ("say: {a}", "hi", "say: hi"),
        ("say: {a}", "say: hi\nthere", "say: hi\nthere"),
        ("say: {a}", "I say: {a}", "say: I say: {a}"),
        ("Q: {a}?", "Q: why", "Q: why?"),
        ("Q: {a}?", "Q: why?", "Q: why?"),
        ("{{x}} {a}", "hi", "{x} hi"),
        ("{a} or {a}", "hi", "hi or hi"),
        ("{a} or {a}", "hi or hi", "hi or hi"),
        ("q: {a} c: {b}", "hi", "hi"),
    ],
)
def test_a_text_becomes_the_tasks_input(template, text, input):
    model = SimpleNamespace(template=template, task=SimpleNamespace(messages=None))
    assert TrainedModel.input_for(model, text) == input


def test_only_an_input_that_was_cut_is_warned_of(generate):
    done = generate("--arm", "cut", "--json", "a cat", "a red cat")
    assert [row["cut"] for row in json.loads(done.out)["outputs"]] == [False, True]
    assert re.findall("Warning: text.*", done.err) == [
        "Warning: text 2 was cut: the model reads the first 4 of its 5 tokens."
    ]


def test_it_changes_nothing_and_works_while_a_run_holds_the_workspace(folder, explain):
    def state():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    with sweep_of(folder).workspace.owned():
        before = state()
        explain("a cat")
        assert state() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--arm plian x", '--arm: unknown arm "plian". Did you mean "plain"?'),
        ("--task revers x", '--task: unknown task "revers". Did you mean "reverse"?'),
        ("--seed 5 x", "--seed: unknown seed 5. Choose from: 0, 1."),
        ("--seed -1 x", "--seed: unknown seed -1."),
        ("--seed 1 x", 'arm "plain", seed 1, task reverse: it is not trained yet'),
        ("--set model.d_ff=8 x", "not trained yet"),
        ("--workspace nowhere x", "not trained yet"),
        ("--arm wild x", "the run diverged"),
        ("--arm glue x", "Choose one with --task: cola, sst2,"),
        ("--arm glue --task glue x", "glue is a benchmark. Choose one of its members: glue/cola,"),
        ("", "there is no text"),
        ("x caf\udce9", "text 2 is not UTF-8"),
        ("--explain tiny.yaml x", "does not end in .html"),
        ("--seed 1 --explain nowhere/why.html x", "--explain: cannot write"),
        ("--seed 1 --explain tiny.yaml/why.html x", "--explain: cannot write"),
    ],
    ids=ascii,
)
def test_bad_input_is_refused(folder, generate, arguments, message):
    done = generate(*arguments.split(), expect=2)
    assert message in done.err
    assert done.out == ""
    assert not (folder / "nowhere").exists()


def test_a_failed_run_and_damaged_weights_are_named(copy, generate):
    sweep = sweep_of(copy)
    first, second = (run.training()["finetune/reverse"] for run in sweep.plans["plain"].runs)
    sweep.workspace.record_failure(second.id, Failure("error", "out of memory."))
    assert re.search("the run failed.*out of memory", generate("--seed", 1, "x", cwd=copy, expect=2).err)
    weights = sweep.workspace.step(first.id) / "weights.pt"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "cannot be loaded" in generate("x", cwd=copy, expect=2).err


def test_a_cleaned_model_comes_back_as_the_message_says(copy, command, generate):
    before = generate("a red cat", cwd=copy).out
    command("clean", "--yes", cwd=copy)
    (advice,) = re.findall(r"clean removed its weights.* --set (\S+)\.$", generate("x", cwd=copy, expect=2).err, re.M)
    predict(sweep_of(copy, seeds=[0], arms="plain", set=[advice]))
    assert generate("a red cat", cwd=copy).out == before


@pytest.mark.parametrize(("arm", "layers"), [("cut", 2), ("ensemble", 1)])
@torch.no_grad()
def test_the_page_has_the_attention_of_the_model_or_its_first_member(folder, explain, arm, layers):
    (row,), page = explain("--arm", arm, "red cat")
    sweep = sweep_of(folder)
    run = sweep.plans[arm].runs[0]
    inputs = run.predictions(run.arm.tasks[0]).inputs
    tokenizer = load_tokenizer(sweep.workspace.step(inputs["tokenizer"].id))
    config = ModelConfig(**MODEL | {"layers": layers})
    model = config.build(config.rows(tokenizer.vocabulary.size, None)).eval()
    model.load_state_dict(torch.load(sweep.workspace.step(inputs["model"].id) / "weights.pt"))
    pair = Pair(*map(np.array, tokenizer.encode([row["input"], row["prediction"]])))
    attention_LHTS = model.explain(model.collate([pair])).attention_LHTS[:, :, :5]

    found = maps(page)
    title, first = next(iter(found.items()))
    assert (title, len(found)) == (f"Layer {layers} of {layers}, mean of 2 heads", 3 * layers)
    assert first.columns == ["reverse", ":", "red", "cat", "</s>"]
    assert first.rows == [*row["prediction"].split(), "</s>"][:5]
    np.testing.assert_allclose(first.weights, attention_LHTS[-1].mean(0), atol=1e-4)
    np.testing.assert_allclose(found[f"Layer 1 of {layers}, head 2"].weights, attention_LHTS[0, 1], atol=1e-4)
    assert ("first member" in page) == (arm == "ensemble")


def test_a_copied_unknown_word_is_marked_and_has_a_low_p_gen(explain):
    (row,), page = explain("--arm", "pointer", "I am Zebedee today")
    assert row["prediction"] == "hello Zebedee"
    words = re.findall(r'<span class="(word[^"]*)" style="--a:([\d.]+)"[^>]*>(.*?)</span>', page)
    assert [(kind, float(p_gen) > 0.5, word) for kind, p_gen, word in words[:2]] == [
        ("word", True, "hello"),
        ("word unknown", False, "Zebedee"),
    ]
    (only,) = maps(page).values()
    assert only.columns[only.weights[1].argmax()] == "Zebedee"


def test_the_page_of_an_lstm_says_why_it_has_no_map(explain):
    _, page = explain("--arm", "lstm", "a cat")
    assert "sees one vector" in page
    assert not maps(page)


def test_inputs_are_labelled_by_their_own_tokenizer(explain):
    (only,) = maps(explain("--arm", "separate", "a cat")[1]).values()
    assert only.columns == ["reverse", ":", "a", "cat", "</s>"]


def test_a_single_stack_shows_its_attention_on_each_byte(explain):
    _, page = explain("--arm", "bytes", "é\n")
    first = next(iter(maps(page).values()))
    assert first.columns == [*"reverse:␣", "<0xC3>", "<0xA9>", "\\n", "</s>"]
    assert "self-attention" in page


def test_the_page_is_drawn_in_half_precision_too(explain):
    (only,) = maps(explain("--arm", "bf16", "a cat")[1]).values()
    np.testing.assert_allclose(only.weights.sum(1), 1, atol=0.02)


def test_a_text_stays_text_on_the_page(explain):
    text = '<script>alert("x")</script> "><img src=x> {{ 1 + 1 }}'
    _, page = explain("--arm", "pointer", text, "")
    assert not re.search("<script|<img|https?:", page)
    assert text in html.unescape(page)
    assert page.count("<section>") == 2
