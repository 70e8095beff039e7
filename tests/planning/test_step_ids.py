"""An id that changes too rarely puts a stale number in a table. One that changes too often repeats work."""

import os
import shutil

import pytest
import yaml

from benchmark.settings.keys import KEYS
from benchmark.steps.step import lineage
from benchmark.sweep.sweep import open_sweep
from tests.support.harness import TINY_SETTINGS

TASK = TINY_SETTINGS["tasks"][0] | {"test": "test.jsonl"}
BASE = {
    "tokenizer": {"kind": "unigram", "vocab_size": 400, "characters": 10_000},
    "model": {"architecture": "encoder_decoder", "share_stacks": False, "tie_embeddings": True},
    "pretrain": {"objective": "span_corruption", "optimizer": {"name": "adamw", "schedule": "constant"}},
    "finetune": {"optimizer": {"name": "adamw", "schedule": "constant"}},
    "precision": "fp32",
    "tasks": [TASK],
}

SCORE = {"score"}
PREDICT = SCORE | {"predict"}
FINETUNE = PREDICT | {"finetune"}
PRETRAIN = FINETUNE | {"pretrain"}
CORPUS = PRETRAIN | {"corpus"}
TRAIN_DATA = FINETUNE | {"train data"}
SCORED_DATA = PREDICT | {"scored data"}
TASK_DATA = TRAIN_DATA | SCORED_DATA
EVERYTHING = CORPUS | TASK_DATA | {"tokenizer"}
NOTHING = set()

STAGE_CHANGES = {
    "budget.steps": 7,
    "budget.tokens": 100_000,
    "budget.flops": 1e9,
    "budget.epochs": 2,
    "batch_size": 5,
    "input_length": 37,
    "optimizer.name": "adam",
    "optimizer.lr": 0.123,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_steps": 3,
    "optimizer.weight_decay": 0.123,
    "optimizer.embedding_factor": 1.23,
    "optimizer.betas": [0.9, 0.95],
    "optimizer.clip": 1,
}
MODEL_CHANGES = {
    "architecture": "prefix_lm",
    "layers": 3,
    "encoder_layers": 3,
    "decoder_layers": 3,
    "d_model": 24,
    "d_ff": 40,
    "heads": 4,
    "head_width": 4,
    "kv_heads": 1,
    "qk_norm": True,
    "norm": "layer",
    "norm_position": "post",
    "local_radius": 4,
    "adapters": 4,
    "init": "mimetic",
    "feed_forward": "geglu",
    "positions": "rotary",
    "dropout": 0.123,
    "share_stacks": True,
    "tie_embeddings": False,
    "z_loss": 0.123,
    "share_embeddings": False,
    "cross_attention": "first",
}
CHANGES = {
    "tokenizer.kind": ("bpe", EVERYTHING),
    "tokenizer.vocab_size": (401, EVERYTHING),
    "tokenizer.train_on": ("tasks", EVERYTHING),
    "tokenizer.lowercase": (True, EVERYTHING),
    "tokenizer.characters": (123, EVERYTHING),
    "tokenizer.pretrained": ("google-t5/t5-small", EVERYTHING),
    **{f"model.{key}": (value, PRETRAIN) for key, value in MODEL_CHANGES.items()},
    **{f"pretrain.{key}": (value, PRETRAIN) for key, value in STAGE_CHANGES.items()},
    **{f"finetune.{key}": (value, FINETUNE) for key, value in STAGE_CHANGES.items()},
    "pretrain.corpus.path": ("project/validation.jsonl", EVERYTHING),
    "pretrain.corpus.text": ("reversed", EVERYTHING),
    "pretrain.corpus.encoding": ("cp1252", EVERYTHING),
    "pretrain.corpus.clean": (True, EVERYTHING),
    "pretrain.corpus.bad_words": ("project/corpus.txt", NOTHING),  # without cleaning
    "pretrain.corpus.tokens": (123, CORPUS),
    "pretrain.corpus.dedup": (True, EVERYTHING),
    "pretrain.budget.bytes": (1234, CORPUS),
    "pretrain.mixture.weights": ({"project/corpus.jsonl": 7, "snippets": 3}, EVERYTHING),
    "pretrain.mixture.tokens": ({"corpus.jsonl": 123}, CORPUS),
    "pretrain.objective.name": ("replace_spans", PRETRAIN),
    "pretrain.objective.rate": (0.3, PRETRAIN),
    "pretrain.objective.mean_span": (2, PRETRAIN),
    "finetune.target_length": (37, FINETUNE),
    "finetune.train_limit": (7, FINETUNE),
    "pretrain.repeats": (2, PRETRAIN),
    "pretrain.corpus.held_out": (50, PRETRAIN),
    "pretrain.length_warmup": (0.5, PRETRAIN),
    "pretrain.mixture.tasks": ("all", PRETRAIN),
    "finetune.method": ("gradual_unfreezing", FINETUNE),
    "finetune.scheduled_sampling": (0.5, FINETUNE),
    "finetune.packed": (True, FINETUNE),
    "finetune.patience": (1, FINETUNE),
    "finetune.selection.split": ("validation", TRAIN_DATA),
    "finetune.selection.by": ("metrics", FINETUNE),
    "finetune.selection.checks": (3, FINETUNE),
    "finetune.selection.every": (3, FINETUNE),
    "finetune.selection.start": (True, FINETUNE),
    "finetune.selection.limit": (3, FINETUNE),
    "ensemble.members": (2, PREDICT),
    "evaluate.beams": (2, PREDICT),
    "evaluate.split": ("test", SCORED_DATA),
    "evaluate.limit": (7, PREDICT),
    "evaluate.max_length": (7, PREDICT),
    "evaluate.batch_size": (7, PREDICT),
    "precision": ("bf16", PRETRAIN),
    "pretrain.micro_batch": (1, NOTHING),
    "finetune.micro_batch": (1, NOTHING),
    "devices": (2, NOTHING),
    # These two change steps only once the data is checked, as in tests/planning/test_leaks.py and test_lengths.py.
    "keep_overlap": (True, NOTHING),
    "evaluate.extrapolate": (True, NOTHING),
    "checkpoint_seconds": (1, NOTHING),
    "checkpoint_activations": (True, NOTHING),
    "compile": (True, NOTHING),
    "pretrain.mixture.corpora": (["snippets"], EVERYTHING),
    "finetune.shots": (1, TASK_DATA),
    "evaluate.shots": (1, SCORED_DATA),
    "slurm": ({"partition": "long", "gpus_per_node": 8}, NOTHING),
}
LABELLED = TASK | {"name": "labelled", "labels": ["a", "b"], "train": "classes.csv", "validation": "classes.csv"}
MIXED = {"tasks": [TASK, LABELLED], "pretrain.mixture.tasks": "all", "finetune.mixture.tasks": "all"}
MIXING_CHANGES = {"rule": "equal", "cap": 3, "temperature": 2}
# With the other settings that they need, to have any effect.
DEPENDENT_CHANGES = {
    **{f"pretrain.mixture.{key}": (MIXED, value, PRETRAIN) for key, value in MIXING_CHANGES.items()},
    **{f"finetune.mixture.{key}": (MIXED, value, FINETUNE) for key, value in MIXING_CHANGES.items()},
    "model.output_layer": ({"model": {"tie_embeddings": False}}, "linear", PRETRAIN),
    "model.max_positions": ({"model.positions": "learned"}, 7, PRETRAIN),
    "model.attention": ({"model": {"architecture": "lstm_attention"}}, "dot", PRETRAIN),
    "model.coverage": ({"model": {"architecture": "lstm_attention"}}, 1, PRETRAIN),
    "tokenizer.separate": ({"pretrain": None}, True, TASK_DATA | {"tokenizer"}),
    **{
        f"tokenizer.source.{key}": ({"pretrain": None, "tokenizer.separate": True}, value, TASK_DATA | {"tokenizer"})
        for key, value in {"kind": "bpe", "vocab_size": 401, "pretrained": "google-t5/t5-small"}.items()
    },
    "pretrain.corpus.sample": ({"pretrain.corpus.tokens": 123}, False, CORPUS),
    "pretrain.mixture.corpus": (MIXED, False, CORPUS),
    "finetune.mixture.tasks": ({"tasks": [TASK, LABELLED]}, "all", FINETUNE),
    "finetune.adapter_size": ({"finetune.method": "adapters"}, 3, FINETUNE),
    "finetune.lora_rank": ({"finetune.method": "lora"}, 3, FINETUNE),
    "finetune.lora_modules": ({"finetune.method": "lora"}, ["query"], FINETUNE),
    "finetune.lora_alpha": ({"finetune.method": "lora"}, 3, FINETUNE),
    "finetune.phrasings": ({"tasks": [TASK | {"phrasings": ["{text}?"]}]}, 0, TASK_DATA),
    "evaluate.phrasings": ({"tasks": [TASK | {"phrasings": ["{text}?"]}]}, 0, SCORED_DATA),
    "finetune.rationale": ({"tasks": [TASK | {"rationale": "{text}"}]}, False, TASK_DATA),
    "ensemble.from": ({"ensemble.members": 2}, "finetune", PREDICT),
    "evaluate.length_penalty": ({"evaluate.beams": 2}, 1, PREDICT),
    "evaluate.rank_labels": ({"tasks": [LABELLED]}, True, PREDICT),
}


@pytest.fixture
def ids(project):
    """The ids of the first run's steps, by their part in it."""
    (project.folder / "test.jsonl").write_text('{"text": "a b", "reversed": "b a"}\n')
    (project.folder / "classes.csv").write_text("text,reversed\na,0\nb,1\n")
    shutil.copy(project.folder / "train.jsonl", project.folder / "corpus.jsonl")

    def ids(settings=None, keys=None, file=None, **options):
        corpus = (
            {} if "pretrain" in (settings or {}) and not settings["pretrain"] else {"pretrain.corpus": "corpus.jsonl"}
        )
        project.write(BASE | corpus | (settings or {}), **(keys or {}))
        run = open_sweep(file or project.folder / "tiny.yaml", **options).runs()[0]
        score, *_ = run.scores.values()
        predict = score.inputs["predictions"]
        finetune = predict.inputs["model"]
        pretrain = finetune.inputs.get("start")
        steps = {"score": score, "predict": predict, "finetune": finetune, "tokenizer": predict.inputs["tokenizer"]}
        steps |= {"scored data": predict.inputs["examples"], "train data": finetune.inputs["examples"]}
        steps |= {"pretrain": pretrain, "corpus": pretrain and pretrain.inputs.get("corpus")}
        return {part: step and step.id for part, step in steps.items()}

    return ids


def changed(before, after):
    return {part for part in before if before[part] != after[part]}


def test_every_setting_is_tried_here():
    leaves = {key for key in KEYS if not any(other.startswith(f"{key}.") for other in KEYS)}
    leaves -= {"pretrain.corpus.filter.name", "finetune.budget.bytes"}  # in test_corpus_settings.py
    leaves -= {"pretrain.budget.min_steps", "finetune.budget.min_steps"}  # in test_pretrained_training.py
    elsewhere = ("model.pretrained", "model.chat_template")  # in test_pretrained.py and test_chat_models.py
    assert leaves == {*CHANGES, *DEPENDENT_CHANGES, "tasks", *elsewhere}


@pytest.mark.parametrize("key", DEPENDENT_CHANGES)
def test_a_setting_that_needs_another_changes_steps_only_with_it(ids, key):
    needed, value, expected = DEPENDENT_CHANGES[key]
    assert changed(ids(needed), ids(needed, set={key: value})) == expected
    if key not in ("pretrain.mixture.corpus", "model.output_layer", "tokenizer.separate"):  # which are refused alone
        assert ids(set={key: value}) == ids()


@pytest.mark.parametrize("key", CHANGES)
def test_a_setting_changes_the_steps_that_it_affects_and_no_others(ids, key):
    value, expected = CHANGES[key]
    assert changed(ids(), ids(set={key: value})) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"input": "reverse: {text}"}, TASK_DATA),
        ({"target": "{text}"}, TASK_DATA),
        ({"group": "reversed"}, TASK_DATA),
        ({"encoding": "cp1252"}, TASK_DATA),
        ({"train": ["train.jsonl", "test.jsonl"]}, TRAIN_DATA),
        ({"validation": "test.jsonl"}, SCORED_DATA),
        ({"settings": {"finetune.batch_size": 5}}, FINETUNE),
        ({"settings": {"evaluate.max_length": 7}}, PREDICT),
        ({"metrics": ["nll", "chrf", "bleu"]}, SCORE),
        ({"name": "another", "margin": 1, "test": "train.jsonl"}, NOTHING),
    ],
    # A set prints in another order in each process, and parallel workers must agree on the names.
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_a_tasks_keys_change_the_steps_that_they_affect(ids, change, expected):
    assert changed(ids(), ids({"tasks": [TASK | change]})) == expected


def test_label_words_change_the_tasks_data(ids):
    one, other = (ids({"tasks": [LABELLED | {"labels": labels}]}) for labels in (["no", "yes"], ["bad", "good"]))
    assert changed(one, other) == TASK_DATA


def test_swapping_parallel_files_changes_the_data(ids, project):
    (project.folder / "other.txt").write_text("another text\n")
    one, other = (
        ids({"tasks": [TASK | {"train": dict(zip(columns, ("corpus.txt", "other.txt"), strict=True))}]})
        for columns in (("text", "reversed"), ("reversed", "text"))
    )
    assert changed(one, other) == TRAIN_DATA


@pytest.mark.parametrize(
    ("name", "expected"), [("corpus.jsonl", EVERYTHING), ("train.jsonl", TRAIN_DATA), ("validation.jsonl", SCORED_DATA)]
)
def test_an_edit_counts_even_with_the_same_size_and_date(ids, project, name, expected):
    before, path = ids(), project.folder / name
    status = path.stat()
    path.write_text(path.read_text().replace("cat", "cow"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert changed(before, ids()) == expected


def test_a_seed_changes_training_but_not_the_data(ids):
    assert changed(ids(), ids(seeds="1,")) == PRETRAIN


def test_paths_names_and_placement_change_nothing(ids, project, tmp_path):
    before = ids()
    moved = shutil.copytree(project.folder, tmp_path / "moved here", copy_function=shutil.copy)
    (moved / "train.jsonl").rename(moved / "examples.ndjson")
    (moved / "other.yaml").write_text((moved / "tiny.yaml").read_text().replace("train.jsonl", "examples.ndjson"))
    assert ids(file=moved / "other.yaml") == before
    assert (
        ids(keys={"title": "Another", "arms": {"renamed": {}, "new": {"model.d_ff": 8}}, "baseline": "new"}) == before
    )
    assert ids(seeds=5, arms="spans", workspace="elsewhere", workers=3, devices=2) == before
    assert ids(launcher="slurm", slurm=["partition=long"]) == before


@pytest.mark.parametrize(
    "spelling",
    [
        "model: {layers: 5, encoder_layers: 1, decoder_layers: 1}",
        "model: {z_loss: 0.0001, d_ff: {times: 1}}",
        "pretrain.objective: {rate: 0.15, mean_span: 3}",
        "pretrain.budget.tokens: 576",  # 6 steps of 4 x 24
        "finetune.optimizer.lr: 1e-3",
        "pretrain.budget.flops: baseline",
        "finetune.selection.by: nll",
    ],
)
def test_the_same_run_has_the_same_ids_however_it_is_written(ids, spelling):
    assert ids(set=yaml.safe_load(spelling)) == ids()


def test_arms_keep_the_baselines_tokenizer_whichever_of_them_run(ids):
    keys = {"arms": {"other": {"pretrain.corpus": "corpus.txt"}, "scratch": {"pretrain": None}, "base": {}}}
    keys["baseline"] = "base"
    assert changed(ids(), ids(keys=keys, arms="other")) == CORPUS
    assert changed(ids(), ids(keys=keys, arms="other,base", baseline="other")) == CORPUS
    assert changed(ids(), ids(keys=keys, arms="scratch")) == CORPUS


def test_with_no_pretraining_at_all_the_tokenizer_learns_from_the_tasks(ids):
    without = ids(keys={"arms": {"scratch": {}}}, set=["pretrain=null"])
    assert without["tokenizer"] == ids(set=["tokenizer.train_on=tasks"])["tokenizer"] != ids()["tokenizer"]


def test_arms_and_tasks_share_their_pretraining(project):
    tasks = [TASK | {"test": None}, TASK | {"test": None, "name": "copy", "target": "{text}"}]
    project.write({"tasks": tasks}, seeds=3, arms={"a": {}, "b": {"finetune.batch_size": 5}})
    runs = open_sweep(project.folder / "tiny.yaml").runs()
    kinds = [step.phase for step in lineage(score for run in runs for score in run.scores.values())]
    assert (kinds.count("train"), kinds.count("predict")) == (3 + 3 * 2 * 2, 3 * 2 * 2)
