"""Training that starts from a pretrained model: its methods, resuming, and what is refused."""

import json
import pickle

import numpy as np
import pytest
import torch
import transformers as hf

import benchmark
from benchmark import InputError
from benchmark.cli.views.plan import plan_data, plan_lines
from benchmark.errors import Interrupted
from benchmark.steps.step import lineage
from benchmark.steps.training import checkpoints
from benchmark.summary import method_notes
from lightning_modules import ModelConfig, OptimizerConfig, Pair, Seq2SeqModule
from lightning_modules.finetuning.methods import merged_weights
from tests.support.harness import TINY_SETTINGS
from tests.support.pretrained_models import load_ours, save_tiny
from tests.support.t5_models import FLAN_T5_SMALL, cached_or_skip

LAST = {"finetune.selection": "last", "pretrain": None}
LORA = {"finetune.method": "lora"}
LABELLED = [TINY_SETTINGS["tasks"][0] | {"target": "{kind}", "labels": ["a", "b"], "metrics": ["accuracy"]}]


def tiny(bench, name, **changes):
    if name in ("bert", "roberta"):
        for split in ("train", "validation"):
            bench.write(f"{split}.jsonl", [{"text": f"the cat {row}", "kind": "ab"[row % 2]} for row in range(20)])
    settings = {"model.pretrained": save_tiny(name, bench.project.folder / "model", **changes)}
    return settings | ({"tasks": LABELLED} if name in ("bert", "roberta") else {})


def last_training(run):
    return list(run.training().values())[-1]


def interrupt(bench, step, monkeypatch):
    bench.make(*step.inputs.values())
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(checkpoints, "is_stop_requested", lambda: True)
        bench.make(step)


@pytest.mark.parametrize("name", ["mt5", "longt5", "bart", "gpt2", "bert"])
@pytest.mark.parametrize("method", ["lora", "adapters"])
def test_a_method_changes_only_its_own_weights(bench, name, method):
    step = last_training(bench.plan(LAST | tiny(bench, name) | {"finetune.method": method})["it"])
    before, after = bench.weights(step.inputs["start"]), bench.weights(step)
    changed = {key for key in before if not before[key].equal(after[key])}
    assert changed and 0 < bench.make(step)["trained_parameters"] < bench.make(step)["parameters"]
    if method == "adapters":
        assert all("norm" in key.lower() or ".ln_" in key for key in changed)
        assert all(each.any() for key, each in after.items() if key.endswith("adapter.up.weight"))
    else:
        in_layers = [key for key, each in before.items() if each.ndim == 2 and any(map(str.isdecimal, key.split(".")))]
        assert changed == {key for key in in_layers if "relative_attention_bias" not in key}
        assert name == "bert" or bench.make(step)["parameters"] == bench.make(step.inputs["start"])["parameters"]
        assert max(torch.linalg.matrix_rank(after[key] - before[key], atol=1e-6) for key in changed) <= 8


@pytest.mark.parametrize(("name", "modules"), [("gpt2", ["attn.c_proj"]), ("mt5", ["query", "value"])])
def test_lora_changes_only_the_chosen_matrices(bench, name, modules):
    step = last_training(bench.plan(LAST | tiny(bench, name) | LORA | {"finetune.lora_modules": modules})["it"])
    before, after = bench.weights(step.inputs["start"]), bench.weights(step)
    chosen = {key for key in before if key.endswith(tuple(f".{module}.weight" for module in modules))}
    assert {key for key in before if not before[key].equal(after[key])} == chosen
    assert bench.make(step)["trained_parameters"] == len(chosen) * 8 * (32 + 32) > 0


@pytest.mark.parametrize(("least", "steps"), [(2, 3), (5, 5)])
def test_epochs_take_at_least_min_steps(bench, least, steps):
    stage = {"train_limit": 12, "budget": {"epochs": 1, "min_steps": least}}  # in batches of 4
    assert bench.make(last_training(bench.plan(LAST | {"finetune": stage})["it"]))["steps"] == steps


def test_the_plan_describes_the_model_as_transformers_does(bench):
    bench.plan(LAST | (settings := tiny(bench, "gpt2")))
    folder, described = settings["model.pretrained"], plan_data(bench.sweep, costs=False)["arms"]["it"]["settings"]
    theirs, tokenizer = hf.AutoModelForCausalLM.from_pretrained(folder), hf.AutoTokenizer.from_pretrained(folder)
    assert described["tokenizer"] == {"pretrained": folder, "vocab_size": len(tokenizer)}
    assert described["model"].items() >= {"type": "gpt2", "decoder_layers": 2, "max_positions": 192}.items()
    assert not described["model"].keys() & {"layers", "feed_forward", "positions", "norm", "d_ff"}
    lines = "\n".join(plan_lines(bench.sweep, bench.project.folder, costs=False))
    assert f"gpt2 decoder_only, 2 layers of width 32, {theirs.num_parameters():,} parameters" in lines


@pytest.mark.parametrize(("wanted", "is_kept"), [("#", False), ("zyxwvuts" * 4, True)])
def test_the_starting_weights_stay_if_training_only_harms_them(bench, monkeypatch, wanted, is_kept):
    bench.write("train.jsonl", [{"text": f"{number}", "reversed": "#"} for number in range(20)])
    bench.write("validation.jsonl", [{"text": "a", "reversed": wanted}])
    stage = {"optimizer.lr": 0.1, "selection": {"split": "validation", "by": "nll"}}
    run = bench.plan(tiny(bench, "gpt2", initializer_range=0.02) | {"pretrain": None, "finetune": stage})["it"]
    interrupt(bench, step := last_training(run), monkeypatch)
    before, after = bench.weights(step.inputs["start"]), bench.weights(step)
    assert [check["step"] for check in bench.make(step)["checks"]] == [0, 3, 6]
    assert all(before[key].equal(after[key]) for key in before) == is_kept
    bench.make(*run.scores.values())
    assert any("no checkpoint beat" in note for note in method_notes._selection(bench.sweep, [run])) == is_kept


def test_merged_lora_weights_compute_what_was_trained():
    config = ModelConfig(layers=2, d_model=32, d_ff=48, heads=4, dropout=0.0, share_stacks=True)
    model = Seq2SeqModule(config, 64, OptimizerConfig(), steps=1, method="lora").model
    batch = model.collate([Pair(np.arange(3, 9), np.arange(9, 13))])
    untrained = model(batch)
    for name, weights in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weights, std=0.1)
    plain = config.build(64)
    plain.load_state_dict(merged_weights(model))
    torch.testing.assert_close(plain(batch), model(batch), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(model(batch), untrained, atol=0.01)


@pytest.mark.parametrize(("name", "method"), [("longt5", "full"), ("gpt2", "lora"), ("byt5", "lora"), ("bert", "full")])
def test_neither_resuming_nor_recomputing_changes_the_weights_and_dropout_does(bench, monkeypatch, name, method):
    settings = LAST | tiny(bench, name) | {"finetune.method": method}
    runs = bench.plan(settings, {"it": {}, "without": {"model.dropout": 0}})
    expected, without = (bench.weights(last_training(run)) for run in runs.values())
    assert not all(expected[key].equal(without[key]) for key in expected)
    (bench.project.folder / "runs").rename(bench.project.folder / "first")
    step = last_training(bench.plan(settings | {"checkpoint_activations": True})["it"])
    interrupt(bench, step, monkeypatch)
    assert bench.make(step)["resumed_from"] == 1
    torch.testing.assert_close(bench.weights(step), expected, atol=0, rtol=0)


def test_recomputing_keeps_fewer_activations():
    def kept(recomputes):
        config, sizes = ModelConfig(layers=4, d_model=32, d_ff=64, heads=4), []
        model = Seq2SeqModule(config, 64, OptimizerConfig(), steps=1, checkpoint_activations=recomputes).model
        with torch.autograd.graph.saved_tensors_hooks(lambda each: sizes.append(each.numel()), lambda _: None):
            model.loss(model.collate([Pair(np.full(100, 5), np.full(100, 5))]))
        return sum(sizes)

    assert kept(True) < kept(False) / 4


@pytest.mark.slow
def test_flan_t5_keeps_its_loss_through_load_resume_hand_over_and_export(bench, monkeypatch):
    cached_or_skip(FLAN_T5_SMALL)
    still = {"budget": {"steps": 2}, "batch_size": 1, "optimizer": {"name": "adafactor", "lr": 1e-12}}
    settings = {"model.pretrained": FLAN_T5_SMALL, "pretrain": still, "finetune": still | {"selection": "last"}}
    run = bench.plan(settings | {"evaluate.limit": 4})["it"]
    for step in run.training().values():
        interrupt(bench, step, monkeypatch)
        assert bench.make(step)["resumed_from"] == 1
    rows, folder = bench.predictions(run), bench.project.folder
    benchmark.load_model(folder / "tiny.yaml", workspace=folder / "runs").export(folder / "exported")
    for location in (FLAN_T5_SMALL, folder / "exported"):
        model, tokenizer = (
            hf.AutoModelForSeq2SeqLM.from_pretrained(location),
            hf.AutoTokenizer.from_pretrained(location),
        )
        for row in rows:
            batch = tokenizer(row["input"], text_target=row["references"][0], return_tensors="pt")
            assert model(**batch).loss.item() == pytest.approx(row["nll"] / row["tokens"], abs=1e-4)
            written = model.generate(batch.input_ids, max_new_tokens=8)
            assert tokenizer.decode(written[0], skip_special_tokens=True) == row["prediction"]


@pytest.mark.parametrize(
    ("name", "objective"), [("gpt2", "lm"), ("bart", "bart"), ("bert", "masked_lm"), ("longt5", "replace_spans")]
)
def test_a_model_goes_on_with_its_own_objective_and_lengths_that_fit(bench, name, objective):
    settings = bench.plan(tiny(bench, name))["it"].arm.settings
    assert settings.pretrain.objective.name == objective
    assert settings.finetune.input_length == {"gpt2": 96, "bart": 191, "bert": 191, "longt5": 512}[name]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gpt2", {"pretrain.objective": "span_corruption"}, "no mask and no sentinels, so it cannot take span_corr"),
        ("bart", {"pretrain.objective": "replace_spans"}, "one mask token and no sentinels, so it cannot take"),
        ("bert", {"pretrain.objective": "prefix_lm"}, "writes no text, so it cannot take prefix_lm; use masked_lm"),
        ("mt5", {"pretrain.objective": "masked_lm"}, "masked_lm is for an encoder-only model"),
        ("bert", {"finetune": None}, "answers only tasks with labels, scores, spans or entities that it is trained on"),
        ("roberta", {"finetune.input_length": 193}, "is 193, but the model's 192 positions leave room for 191"),
        ("gpt2", {"finetune.input_length": 150, "evaluate.max_length": 50}, "positions leave room for 42"),
        ("bart", {"finetune.scheduled_sampling": 0.5}, "needs one of our own decoders"),
        ("gpt2", LORA | {"finetune.lora_modules": "proj"}, 'named "proj". .*: attn.c_attn, attn.c_proj, mlp.c_fc'),
        ("gpt2", {"finetune.budget": {"steps": 4, "min_steps": 9}}, "min_steps is for a budget in epochs"),
        ("bart", {"finetune.optimizer": "muon"}, "Use adafactor or adamw"),
    ],
)
def test_what_a_model_cannot_take_is_refused_in_the_plan(bench, name, settings, message):
    with pytest.raises(InputError, match=rf"^tiny.yaml:\d+: [^\n]*{message}[^\n]*$"):
        bench.plan(tiny(bench, name) | settings)


def test_a_reference_that_is_too_long_for_the_positions_is_refused_once_it_is_tokenized(bench):
    bench.write("validation.jsonl", [{"text": "a", "reversed": "b"}, {"text": "a", "reversed": "#" * 191}])
    bench.plan(LAST | tiny(bench, "gpt2"))
    bench.make(*(step for step in bench.sweep.steps() if step.phase == "prepare"))
    with pytest.raises(InputError, match='scored example 2 needs 193 positions, and "it" has 192'):
        bench.sweep.check_data()


@pytest.mark.parametrize("name", ["mt5", "byt5", "gpt2"])
def test_an_added_token_is_kept_whole_or_refused(name, tmp_path):
    theirs = hf.AutoTokenizer.from_pretrained(folder := save_tiny(name, tmp_path / "model"))
    theirs.add_special_tokens({"extra_special_tokens": ["<hl>"]}, replace_extra_special_tokens=False)
    theirs.save_pretrained(folder)
    if name != "gpt2":
        with pytest.raises(InputError, match="has added tokens, such as <hl>"):
            load_ours(folder, tmp_path)
        return
    model, tokenizer = load_ours(folder, tmp_path)
    marked, ending = tokenizer.encode_arrays(["the <hl>cat", "the <|endoftext|>"])
    assert model.theirs(marked).tolist() == theirs("the <hl>cat").input_ids
    assert theirs.eos_token_id not in model.theirs(ending)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_code_in_a_models_folder_is_never_run(bench):
    settings, folder = LAST | tiny(bench, "gpt2"), bench.project.folder / "model"
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')\nclass Own: pass\n")

    def change(name, **keys):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | keys))

    change("tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Own", "own.Own"]})
    change("config.json", auto_map={"AutoConfig": "own.Own", "AutoModelForCausalLM": "own.Own"})
    assert bench.predictions(bench.plan(settings)["it"])
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Payload(str(folder / "ran")), protocol=2))
    (loading,) = [
        step for step in lineage(bench.plan(settings)["it"].scores.values()) if step.spec.action == "released"
    ]
    with pytest.raises(InputError, match="cannot be loaded"):
        bench.make(loading)
    change("config.json", model_type="own")
    with pytest.raises(InputError, match='no model of the type "own", and the code that it brings is never run'):
        bench.plan(settings)
    assert not (folder / "ran").exists()
