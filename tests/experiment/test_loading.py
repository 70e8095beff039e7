import pytest

from benchmark import InputError

ARMS = "arms: {a: {}, b: {model.d_ff: 8}, c: {model.d_ff: 16}}\n"
TASK = "name: t, train: train.jsonl, validation: validation.jsonl, input: '{text}', target: '{reversed}'"


def test_what_a_file_leaves_out(load):
    experiment = load(ARMS)
    assert (experiment.title, experiment.label, experiment.seeds, experiment.baseline) == (
        "e",
        "e/demo",
        [0, 1, 2],
        "a",
    )


@pytest.mark.parametrize(
    ("in_file", "flag", "seeds"),
    [("2", None, [0, 1]), ("[7]", None, [7]), ("[7]", "3", [0, 1, 2]), ("2", "9, 7,8", [9, 7, 8]), ("2", "7,", [7])],
)
def test_seeds_are_a_count_or_a_list(load, in_file, flag, seeds):
    assert load(f"{ARMS}seeds: {in_file}", seeds=flag).seeds == seeds


@pytest.mark.parametrize(("flag", "names", "baseline"), [("c,b", "bc", "c"), ("b,a", "ab", "a"), (["b"], "b", "b")])
def test_some_arms_keep_the_files_order_and_its_baseline_if_it_is_among_them(load, flag, names, baseline):
    experiment = load(f"{ARMS}baseline: c", arms=flag)
    assert ([arm.name for arm in experiment.arms], experiment.baseline) == (list(names), baseline)


def test_yaml_means_what_was_typed(settings_of):
    arms = settings_of("""
        arms:
          no: {finetune.optimizer.lr: 1e-3}
          0.10: {finetune.budget.steps: 10_000}
          15%: {finetune.budget.steps: 010}
          naïve: {Model.Share_Stacks: yes, pretrain.objective: LM}
          1:30: {slurm: {time: 1:30:00, nodes: 2}}
    """)
    assert list(arms) == ["no", "0.10", "15%", "naïve", "1:30"]
    assert arms["no"].finetune.optimizer.lr == 0.001
    assert [arms[name].finetune.budget.steps for name in ("0.10", "15%")] == [10_000, 10]
    assert (arms["naïve"].model.share_stacks, arms["naïve"].pretrain.objective.name) == (True, "lm")
    assert arms["1:30"].slurm == {"time": "1:30:00", "nodes": 2}


def test_anchors_and_merges_work(settings_of):
    arms = settings_of("arms:\n  a: &a {model.d_ff: 8, model.layers: 5}\n  b: {<<: *a, model.d_ff: 16}")
    assert (arms["b"].model.d_ff, arms["b"].model.layers) == (16, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there are no arms"),
        (ARMS + "sedes: 2", 'e.yaml:2: unknown key of an experiment "sedes". Did you mean "seeds"?'),
        (ARMS + "tasks: [sentiment]", 'e.yaml:2: "tasks" is a setting. Put it under "settings:"'),
        (ARMS + "baseline: d", 'e.yaml:2: unknown baseline arm "d". Choose from: a, b, c.'),
        (ARMS + "seeds: [1, 1]", "e.yaml:2: seeds must be a count, or different numbers"),
        (ARMS + "seeds: 0", "e.yaml:2: seeds is a count from 1"),
        (ARMS + "seeds: 50_000", "150,000 runs are more than the limit of 100,000"),
        (ARMS + "scales: {papr: {}}", 'e.yaml:2: unknown key of scales "papr". Did you mean "paper"?'),
        (ARMS + "scales: {paper: {model.layrs: 1}}", 'e.yaml:2: unknown setting "model.layrs"'),
        ("arms:\n  a: {}\n  a: {}", 'e.yaml:3: "a" is given twice, first at e.yaml:2'),
        (ARMS + "settings:\n  model.d_ff: 8\n  model: {d_ff: 8}", 'e.yaml:4: "model.d_ff" is given twice'),
        ("arms:\n  a:\n    pretrain:", 'e.yaml:3: arm "a": pretrain is empty. Write "pretrain: null"'),
        ("arms:\n\ta: {}", "e.yaml:2: this is not valid YAML"),
        ("title:\N{NO-BREAK SPACE}Pasted\n" + ARMS, "no-break spaces"),
        ("arms: !!python/object/apply:print [1]", "e.yaml:1: the YAML tag"),
        ("arms: &a {a: *a}", "an alias holds itself"),
        ("#" * 2**20 + "\n" + ARMS, "at most 1 MB"),
        ("0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [{f'*{n}, ' * 9}]\n" for n in range(9)), "more than 200,000 values"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_bad_file_is_refused(load, text, message):
    with pytest.raises(InputError) as raised:
        load(text)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("lr: 0.1", 'Did you mean "pretrain.optimizer.lr" or "finetune.optimizer.lr"?'),
        ("model.layers: 1.5", "must be a whole number"),
        ("model.layers: {}", "model.layers must be a single value"),
        ("finetune.budget.steps: 10.000", "could mean 10 or 10000"),
        ("finetune.optimizer.lr: .nan", "must be a number"),
        ("pretrain.objective.rate: 15", "write 15% as 0.15"),
        ("pretrain.objective: {name: lm, rate: 0.1}", "lm takes no rate"),
        ("pretrain.objective: {name: span_corruption, rate: 0.9, mean_span: 1}", "Lower the rate"),
        ("finetune.budget: {steps: 1, epochs: 1}", "Give exactly one"),
        ("pretrain: null, finetune: null", "nothing is trained"),
        ("model: {architecture: decoder_only, share_stacks: true}", "nothing to share"),
        ("evaluate.split: test", "all arms are scored on one split"),
        ("tasks: [sentiment, sentiment]", "listed twice"),
        ("tasks: [multi30k_en_fr]", "pass --data-dir DIR or set BENCHMARK_DATA"),
        ("tasks: [{name: sentiment, settings: {model.d_ff: 8}}]", 'a task cannot set "model.d_ff"'),
        ("tasks: [{name: sentiment, metrics: [pearson]}]", "a correlation needs targets that are numbers"),
        ("tasks: [{name: t, train: train.jsonl, input: text}]", 'in braces, as in "{text}"'),
        ("tasks: [{name: t, train: train.jsonl, input: {text}}]", "needs quotes"),
        (f"tasks: [{{{TASK}, metrics: [f1]}}]", 'List them in "labels:"'),
        (f"tasks: [{{{TASK}, labels: [a, b, c], metrics: [f1]}}]", "Use macro_f1"),
        (f"tasks: [{{{TASK}, labels: [a, A]}}]", "two or more different words"),
        (f"tasks: [{{{TASK}, encoding: utf-9}}]", 'unknown encoding "utf-9"'),
    ],
)
def test_a_bad_setting_is_refused_at_its_line(load, setting, message):
    with pytest.raises(InputError, match=r"^e\.yaml:2: ") as raised:
        load(f"arms:\n  a: {{{setting}}}")
    assert message in str(raised.value)


def test_tasks_that_share_a_column_need_the_same_first_metric(load):
    with pytest.raises(InputError, match=r"e\.yaml:3: .* differs from that at e\.yaml:2"):
        load("arms:\n" + "".join(f"  {m}: {{tasks: [{{name: sentiment, metrics: [{m}]}}]}}\n" for m in ("nll", "f1")))


@pytest.mark.parametrize("through", ["flag", "environment"])
def test_the_catalogue_reads_from_the_data_dir(load, tmp_path, monkeypatch, through):
    (tmp_path / "data/sst2").mkdir(parents=True)
    (tmp_path / "data/sst2/validation.csv").write_text("sentence,label\nfine,1\n")
    monkeypatch.setenv("BENCHMARK_DATA", "data" if through == "environment" else "elsewhere")
    (arm,) = load("arms: {a: {tasks: [sst2]}}", data_dir="data" if through == "flag" else None).arms
    assert arm.tasks[0].files("validation").paths == (tmp_path / "data/sst2/validation.csv",)
