import math

import pandas as pd
import pytest

from benchmark.errors import InputError
from benchmark.report.results import read_results, results_frame

HEADER = "arm,seed,task,metric,value,status\n"


@pytest.fixture
def read(tmp_path):
    def read(*texts):
        paths = [tmp_path / f"file{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return read_results(paths)

    return read


def values_file(values):
    return "arm;seed;task;metric;value\n" + "".join(f"a;{seed};t;m;{value}\n" for seed, value in enumerate(values))


def test_only_a_finite_ok_score_keeps_its_value():
    outcomes = [(1.5, "ok"), (math.nan, "ok"), (math.inf, "ok"), (2.0, "failed"), (None, "pending")]
    frame = results_frame(("a", seed, "t", "m", *outcome) for seed, outcome in enumerate(outcomes))
    assert frame["status"].tolist() == ["ok", "diverged", "diverged", "failed", "pending"]
    assert frame["value"].dropna().tolist() == [1.5]


def test_our_own_file_reads_back_unchanged(report, tmp_path):
    names = ["base", "no", "0.10", "NA", "=1+1", "'=x", "'tis", "-lr", "@a", 'a,"b";c', "two\nlines", " lead", "größe"]
    outcomes = [(0.1 + 0.2, "ok"), (-1e-17, "ok"), (1.234, "ok"), (None, "diverged"), (None, "pending")]
    frame = results_frame((name, seed, name, name, *outcome) for name in names for seed, outcome in enumerate(outcomes))
    report(frame)
    pd.testing.assert_frame_equal(read_results([tmp_path / "results.csv"]), frame, check_exact=True)


def test_files_are_merged_and_status_is_optional(read):
    frame = read("value,arm,seed,task,metric\n1.5,b,0,t,m\n", HEADER + "a,1.0,t,m,nan,Failed\na,2,t,m,3,\n")
    assert frame.fillna(-1).values.tolist() == [
        ["b", 0, "t", "m", 1.5, "ok"],
        ["a", 1, "t", "m", -1, "failed"],
        ["a", 2, "t", "m", 3, "ok"],
    ]


def test_a_run_with_two_scores_is_refused_with_both_places(read):
    with pytest.raises(InputError, match=r"file1\.csv:3: .*already has.*file0\.csv:2"):
        read(HEADER + "a,0,t,m,1,ok\n", HEADER + "a,1,t,m,1,ok\na,0,t,m,2,ok\n")
    with pytest.raises(InputError, match=r"file0\.csv:3: .*already has.*file0\.csv:2"):
        read(HEADER + "a,0,t,m,1,ok\n" * 2)


def test_another_file_may_repeat_a_row_or_finish_a_pending_one(read):
    first, second = "a,0,t,m,1,ok\na,1,t,m,,pending\na,2,t,m,3,ok\n", "a,0,t,m,1,ok\na,1,t,m,2,ok\na,2,t,m,,pending\n"
    assert read(HEADER + first, HEADER + second)["value"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        *((f"a,1,t,m,{value},ok", "not a number") for value in ("", "nan", "inf", "1e999", "71%", "1_0", "n/a")),
        ("a,1,t,m,1.7e308,ok", "is beyond"),
        ("a,1,t,m,1,faild", 'Did you mean "failed"'),
        ("a,mean,t,m,1,ok", "not a whole number"),
        ("a,1.5,t,m,1,ok", "not a whole number"),
        (",1,t,m,1,ok", "arm is empty"),
        ("a,0,t,m,2,ok", "already has"),
    ],
)
def test_a_bad_row_is_refused_at_its_line(read, row, message):
    with pytest.raises(InputError, match=rf"file0\.csv:3: .*{message}"):
        read(f"{HEADER}a,0,t,m,1,ok\n{row}\n")


def test_a_decimal_comma_that_splits_a_field_is_refused(read):
    with pytest.raises(InputError, match=r"file0\.csv:2"):
        read("arm,seed,task,metric,value\na,0,t,m,71,5\n")


def test_a_file_with_no_rows_is_refused(read):
    with pytest.raises(InputError, match=r"file0\.csv"):
        read(HEADER)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["71,5", "71,234"], [71.5, 71.234]),
        (["0,125", "\N{MINUS SIGN}2,5e-3"], [0.125, -0.0025]),
        (["1.234", "2"], [1.234, 2]),
    ],
)
def test_a_number_with_one_reading_is_read(read, texts, values):
    assert read(values_file(texts))["value"].tolist() == values


@pytest.mark.parametrize("texts", [["980", "1,234"], ["980.5", "1,234"], ["980,5", "1.234"]])
def test_a_number_with_two_readings_is_refused(read, texts):
    with pytest.raises(InputError, match=r"file0\.csv:3: .*could mean 1\.234 or 1234"):
        read(values_file(texts))


@pytest.mark.parametrize("row", ["A,1,t,accuracy,2", "a,1,T,accuracy,2", "a,1,t,ACCURACY,2"])
def test_names_that_differ_only_in_case_are_refused_and_not_split_in_two(tmp_path, row):
    (path := tmp_path / "scores.csv").write_text(f"arm,seed,task,metric,value\na,0,t,accuracy,1\n{row}\n")
    with pytest.raises(InputError, match=r"scores.csv:3: .* only in letter case .*scores.csv:2"):
        read_results([path])


@pytest.mark.parametrize("other", ["cafe\N{COMBINING ACUTE ACCENT} noir", "café\N{NO-BREAK SPACE}noir"])
def test_names_that_differ_invisibly_are_refused(read, other):
    with pytest.raises(InputError, match=r"file0\.csv:3: .* invisibly"):
        read(f"{HEADER}café noir,0,t,m,1,ok\n{other},1,t,m,2,ok\n")


def test_names_that_differ_in_case_are_two_only_if_one_file_sets_them_side_by_side(read):
    lower, upper = "lr,0,t,m,1,ok\n", "LR,0,t,m,2,ok\n"
    assert read(HEADER + lower + upper)["arm"].tolist() == ["lr", "LR"]
    with pytest.raises(InputError, match="only in letter case"):
        read(HEADER + lower, HEADER + upper)
