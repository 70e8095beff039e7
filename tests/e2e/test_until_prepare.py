import json

from tests.support.harness import Project


def test_until_prepare_makes_all_the_data_that_tuning_and_the_table_need_and_no_more(tmp_path):
    project = Project(tmp_path)
    project.write(tune={"space": {"finetune.optimizer.lr": [0.001, 0.002]}})
    assert project.command("run", "tiny.yaml", "--until", "prepare").stdout == "The data is prepared in runs.\n"
    steps = json.loads(project.command("plan", "tiny.yaml", "--json").stdout)["steps"]
    # The tokenizer, the corpus, three splits, two overlap searches and seven checks.
    assert [step["kind"] for step in steps if step["done"]] == ["prepare"] * 14
    assert not any(step["kind"] == "prepare" for step in steps if not step["done"])
    assert not (tmp_path / "reports").exists()


def test_until_prepare_says_what_overlap_was_left_out(tmp_path):
    project = Project(tmp_path)
    with (tmp_path / "train.jsonl").open("a") as train:
        train.writelines((tmp_path / "validation.jsonl").read_text().splitlines(keepends=True)[:2])
    said = project.command("run", "tiny.yaml", "--until", "prepare").stdout
    assert said.startswith("In reverse, 2 of 62 training rows were left out: 2 for repeating a validation or test")
