import io

import pytest
from rich.console import Console

from benchmark.errors import InputError
from benchmark.experiment.axes import Axes
from benchmark.report.description import Check, Description, Size
from benchmark.report.folder import read_record
from benchmark.report.writing import write_report
from benchmark.sweep.reporting import Stated, publish_again, publish_files

LEVELS = {f"{rung}/{arm}": (rung, arm) for rung in ("short", "long") for arm in ("words", "lm", "spans")}
DESIGN = {
    "title": "Title",
    "baseline": "long/spans",
    "label": "ladder/demo",
    "designs": dict.fromkeys(LEVELS, "same"),
    "margins": {"task": 5},
    "axes": Axes(["ladder", "arm"], LEVELS, [0], has_ladder=True),
    "tokenizers": {"task": {arm: arm.endswith("words") * "other" for arm in LEVELS}},
    "checks": [Check("Overlap", "Text was seen.", is_concern=True), Check("Tuning", "All is well.")],
}
QUIET = Console(file=io.StringIO())


@pytest.fixture
def frame(results):
    return results("nll", task={arm: [20 * (arm[0] == "s") + seed / 2 for seed in range(4)] for arm in LEVELS})


def merge(frame, folder, **other):
    write_report(frame[frame["seed"] < 2], Description(**DESIGN), folder / "one")
    write_report(frame[frame["seed"] >= 2], Description(**DESIGN | other), folder / "two")
    return publish_files([folder / name / "results.csv" for name in ("one", "two")], Stated(), folder / "out", QUIET)


def test_merged_folders_compare_as_one_run_would_and_keep_their_concerns(frame, tmp_path):
    write_report(frame, Description(**DESIGN), tmp_path / "whole")
    folder = merge(frame, tmp_path)
    comparisons, table = ((folder / name).read_text() for name in ("comparisons.csv", "table.md"))
    assert comparisons == (tmp_path / "whole/comparisons.csv").read_text()
    assert (comparisons.count(",equivalent,"), comparisons.count("unlike_tokens")) == (2, 2)
    assert (table.count("Text was seen."), table.count("All is well."), table.count("These arms mix")) == (1, 0, 0)


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        ({"label": "ladder/demo/test"}, "scales or splits: ladder/demo and ladder/demo/test."),
        ({"designs": {"short/lm": "changed"}}, "different settings, data or precision: short/lm."),
    ],
)
def test_folders_that_do_not_belong_together_are_warned_of(frame, tmp_path, other, warning):
    assert warning in (merge(frame, tmp_path, **other) / "table.md").read_text()


def test_a_ladders_folder_takes_an_added_arm_and_a_baseline_by_its_plain_name(frame, tmp_path):
    write_report(frame, Description(**DESIGN), tmp_path / "it")
    with (tmp_path / "it/results.csv").open("a") as file:
        file.write("extra,0,task,nll,1,ok\n")
    table = (publish_again(tmp_path / "it", Stated("lm"), tmp_path / "out", QUIET) / "table.md").read_text()
    assert all(row in table for row in ("| ★ short | lm |", "| ★ long | lm |", "| extra |  |"))
    with pytest.raises(InputError, match="other tools"):
        publish_again(tmp_path / "it", Stated(metrics=["nll"]), tmp_path / "out", QUIET)


def test_step_times_of_separate_runs_do_not_share_a_column(frame, tmp_path):
    for name, arm in {"one": "long/spans", "two": "long/lm"}.items():
        timed = Description(**DESIGN | {"baseline": arm}, costs=["step_time"], sizes={arm: Size(1, 1, 1, 9, 0.5)})
        write_report(frame[frame["arm"] == arm], timed, tmp_path / name)
    paths = [tmp_path / name / "results.csv" for name in ("one", "two")]
    sizes = read_record(publish_files(paths, Stated(), tmp_path / "out", QUIET)).description.sizes
    assert sizes == {"long/spans": Size(1, 1, 1, 9, 0.5), "long/lm": Size(1, 1, 1, 9, None)}
