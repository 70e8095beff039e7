from pathlib import Path

import pytest

from benchmark import InputError
from benchmark.sweep.sweep import open_sweep
from tests.support.init import command, examples_of, save
from tests.support.pretrained_models import save_tiny


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("gpt2", "bert"):
        save_tiny(name, folder / name)
    return folder


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(model, *flags, rows=40):
    """The arms by their names, and the warnings."""
    source = save("a.csv", [{"review": f"the cat sees {n}", "label": n % 2} for n in range(rows)])
    done = command("init", source, "--model", str(model), "--to", "sub/e.yaml", *flags)
    (sweep := open_sweep("sub/e.yaml")).step_rows()
    return {arm.name: arm for arm in sweep.experiment.arms}, done.stderr


def test_a_released_model_is_asked_in_words_and_tuned_in_two_ways(models):
    arms, warnings = written(models / "gpt2", "--labels", "bad,good")
    methods = {name: arm.settings.finetune and arm.settings.finetune.method for name, arm in arms.items()}
    assert list(methods.items()) == [("zero_shot", None), ("lora", "lora"), ("full", "full")]
    assert not any(arm.settings.pretrain for arm in arms.values())
    assert all(arm.settings.evaluate.rank_labels for arm in arms.values())
    example = examples_of(arms["zero_shot"].tasks[0])[1]
    assert (example.input, example.target) == ("Review: the cat sees 1\nIs this bad or good?\nAnswer:", "good")
    assert not warnings and "optimizer" not in Path("sub/e.yaml").read_text()


def test_bare_numbers_are_warned_of_and_the_users_template_stays(models):
    arms, warnings = written(models / "gpt2", "--input", "Rate {review}")
    assert "--labels" in warnings and arms["full"].tasks[0].input == "Rate {review}"


@pytest.mark.parametrize(("rows", "passes"), [(40, 10), (2000, 1)])
def test_the_budget_follows_the_size_of_the_file(models, rows, passes):
    """Splits take a fifth of the rows, and the choice of a checkpoint a tenth of the rest."""
    finetune = written(models / "gpt2", rows=rows)[0]["full"].settings.finetune
    assert finetune.budget.steps * finetune.batch_size == pytest.approx(passes * rows * 0.8 * 0.9, abs=16)


def test_a_file_that_is_read_in_part_gets_the_largest_budget(models, monkeypatch):
    monkeypatch.setattr("benchmark.init.scoring._ROWS", 20)
    assert written(models / "gpt2")[0]["full"].settings.finetune.budget.steps == 1000


def test_classes_from_one_are_not_sent_to_a_flag_that_counts_from_zero(models):
    source = save("b.csv", [{"text": f"it is {n}", "label": 1 + n % 2} for n in range(8)])
    with pytest.raises(InputError, match="counts its classes from 1"):
        command("init", source, "--labels", "bad,good")
    warning = command("init", source, "--model", str(models / "gpt2")).stderr
    assert "in the data" in warning and "--labels" not in warning


def test_plan_gives_no_time_that_rests_on_examples_of_full_length(models):
    written(models / "gpt2")
    assert "The time is unknown" in command("plan", "sub/e.yaml", "--costs").stdout
    assert "That would take" in command("plan", "objectives", "--costs", "--arms", "bert_style").stdout


def test_an_encoder_has_no_zero_shot_arm_and_takes_no_free_text(models):
    arms, warnings = written(models / "bert")
    assert (list(arms), arms["full"].tasks[0].input, warnings) == (["full", "lora"], "{review}", "")
    source = save("b.csv", [{"text": f"it is {n}", "summary": f"that is what it is, {n}"} for n in range(4)])
    with pytest.raises(InputError, match="is an encoder"):
        command("init", source, "--model", str(models / "bert"))
