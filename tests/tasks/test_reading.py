import json

import pytest

import benchmark
from benchmark import InputError

ROW = {"q": "Who?", "a": "Ann", "none": []}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "{none}"}, ":1: .*no_answer: unanswerable"),
        ({"answer_after": "####"}, ':1: .* has no "####"'),
        ({"no_answer": "none", "extractive": True}, "takes no extractive"),
        ({"columns": ["q", "q"]}, "a different name for each column"),
        ({"columns": ["q", "a"]}, "this file names its own"),
        ({"columns": {"q": "question"}}, ':1: no column "question"'),
        ({"columns": ["q", "a"], "train": "hf:some/data"}, "not for parallel files or the hub"),
    ],
)
def test_keys_that_do_not_fit_the_data_are_refused(tmp_path, monkeypatch, keys, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.jsonl").write_text(json.dumps(ROW))
    task = {"name": "t", "train": "a.jsonl", "input": "{q}", "target": "{a}"} | keys
    with pytest.raises(InputError, match=message):
        benchmark.plan({"scale": "smoke", "settings": {"tasks": [task]}, "arms": {"a": {}}})
