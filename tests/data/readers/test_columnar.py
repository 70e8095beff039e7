"""Parquet files and folders saved by `datasets`."""

import json
import os
import shutil
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmark.data.readers.columns import texts_of
from benchmark.data.readers.files import Files, find_files, records
from benchmark.data.readers.records import Record, read_records
from benchmark.data.readers.text_files import MAX_RECORD
from benchmark.errors import InputError

TYPED = ["NA", "null", "007", "1.0", "2020-01-01", "{a}", ' "b" ', "c\r\nd", "größe 日本語", ""]
REVIEWS = {"sentence": ["good", "bad", "fine"], "label": [1, 0, 1]}


def write(path, columns, **options):
    table = pa.table(columns)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(table, path, **({"row_group_size": 2} | options))
    elif path.suffix == ".arrow":
        with pa.ipc.new_stream(path, table.schema) as stream:
            stream.write_table(table, max_chunksize=2)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    return path


def column(path, **options):
    return [record.values["a"] for record in read_records(path, ["a"], **options)]


@pytest.fixture(params=["parquet", "arrow"])
def table(request, tmp_path):
    return tmp_path / f"t.{request.param}"


@pytest.fixture(params=["parquet", "arrow", "jsonl"])
def typed_file(request, tmp_path):
    return tmp_path / f"t.{request.param}"


def test_text_stays_as_typed_and_rows_are_counted_across_batches(table):
    write(table, {"image": [b"\xff"] * len(TYPED), "My Text": TYPED})
    found = list(read_records(table, ["my_text"], optional=["label"]))
    assert found == [Record(row, {"my_text": text}) for row, text in enumerate(TYPED, start=1)]


@pytest.mark.parametrize(
    ("array", "texts"),
    [
        (pa.array([2**53 + 1, None]), ["9007199254740993", ""]),
        (pa.array([1.0, 0.1]), ["1.0", "0.1"]),
        (pa.array([1.0, 2.57], pa.float32()), ["1.0", "2.57"]),
        (pa.array([True, False]), ["true", "false"]),
        (pa.array([Decimal("1.50")]), ["1.50"]),
        (pa.array([date(2020, 1, 2)]), ["2020-01-02"]),
        (pa.array([datetime(2020, 1, 2, 3, 4)]), ["2020-01-02 03:04:00"]),
        (pa.array(["x", None, "x"]).dictionary_encode(), ["x", "", "x"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_other_types_are_spelt_as_people_write_them(table, array, texts):
    assert column(write(table, {"a": array})) == texts


def test_nested_values_come_as_json_with_numbers_as_text(typed_file):
    write(typed_file, {"a": [{"text": ["é", None], "start": [3]}, None]})
    first, second = column(typed_file, nested=["a"])
    assert (json.loads(first), second) == ({"text": ["é", None], "start": ["3"]}, "")


def test_a_dot_names_a_part_of_a_struct_and_nan_is_missing(table):
    path = write(table, {"pair": [{"en": "one", "de": "eins"}, None], "score": [float("nan"), 0.5]})
    found = [record.values for record in read_records(path, ["pair.de", "score"])]
    assert found == [{"pair.de": "eins", "score": ""}, {"pair.de": "", "score": "0.5"}]


def test_a_map_is_an_object(table):
    write(table, {"a": pa.array([[("de", "eins")]], pa.map_(pa.string(), pa.string()))})
    assert column(table, nested=["a"]) == ['{"de": "eins"}']


@pytest.mark.parametrize(
    ("value", "texts"),
    [(["x", '["y"]'], ["x", '["y"]']), ('["x", "y"]', ['["x", "y"]']), ([1.0, None], ["1.0", ""]), (7, ["7"])],
)
def test_a_list_of_texts_is_told_from_a_text_that_looks_like_one(typed_file, value, texts):
    (cell,) = column(write(typed_file, {"a": [value]}), nested=["a"])
    assert texts_of(cell, "a") == texts


@pytest.mark.parametrize(("name", "content"), [("t.csv", 'a\n"[""x""]"\n'), ("t.txt", '["x"]\n')])
def test_a_format_without_lists_gives_one_text(tmp_path, name, content):
    (path := tmp_path / name).write_text(content.replace("a\n", "text\n"))
    (record,) = read_records(path, ["text"], nested=["text"])
    assert texts_of(record.values["text"], "text") == ['["x"]']


@pytest.mark.parametrize("value", [[], [["x"]], {"text": "x"}])
def test_what_is_no_list_of_texts_is_refused(tmp_path, value):
    (cell,) = column(write(tmp_path / "t.jsonl", {"a": [value]}), nested=["a"])
    with pytest.raises(InputError, match='"a" must be a text or a list of one or more texts'):
        texts_of(cell, "a")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [None, None, ["x"]]}, ':3: "a" holds a list'),
        ({"a": [None, {"b": "x"}]}, ':2: "a" holds an object'),
        ({"a": [b"x"]}, ':1: "a" holds bytes'),
        ({"a": pa.array([b"x", b"y", b"\xff"]).view(pa.string())}, ":3: cannot be read as"),
        ({"b": ["x"]}, ': no column "a". The columns are: b'),
        ({"a": pa.array([], pa.string())}, ": empty"),
    ],
)
def test_a_bad_table_is_refused_with_its_row(table, columns, message):
    with pytest.raises(InputError, match=table.name + message):
        column(write(table, columns))


@pytest.mark.parametrize("kept", [0, 3, -30])
def test_a_file_that_was_cut_short_is_refused(table, kept):
    table.write_bytes(write(table, {"a": TYPED}).read_bytes()[:kept])
    with pytest.raises(InputError, match=rf"{table.name}(:\d+: cannot be read as|: .* no end marker)"):
        column(table)


def test_an_arrow_stream_that_was_cut_between_batches_is_refused_at_its_first_row(tmp_path):
    path = write(tmp_path / "t.arrow", {"a": TYPED})
    path.write_bytes(path.read_bytes()[:-8])
    assert pa.ipc.open_stream(path).read_all().num_rows == len(TYPED)
    with pytest.raises(InputError, match="no end marker"):
        next(read_records(path, ["a"]))


def test_values_that_look_like_an_end_marker_are_none(tmp_path):
    path = write(tmp_path / "t.arrow", {"a": pa.array([-1, 0], pa.int32())})
    assert column(path) == ["-1", "0"]
    whole = path.read_bytes()
    assert whole[-16:-8] == whole[-8:]
    path.write_bytes(whole[:-8])
    with pytest.raises(InputError, match="no end marker"):
        column(path)


def test_arrow_streams_joined_end_to_end_do_not_lose_the_second(tmp_path):
    path = write(tmp_path / "t.arrow", {"a": TYPED})
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(InputError, match="more data follows"):
        column(path)


def test_a_damaged_page_does_not_silently_lose_its_rows(tmp_path):
    path = write(tmp_path / "t.parquet", {"a": TYPED}, use_dictionary=False)
    data = bytearray(path.read_bytes())
    data[pq.read_metadata(path).row_group(1).column(0).data_page_offset + 1] = 2  # now marked as an index page
    path.write_bytes(data)
    with pytest.raises(InputError, match="should have 10 rows"):
        column(path)


def test_a_record_past_the_limit_is_refused(table):
    with pytest.raises(InputError, match=":3: this record reaches the limit"):
        column(write(table, {"a": ["x", "y", "z" * MAX_RECORD]}))


def test_a_row_group_far_past_the_limit_is_refused_before_it_is_unpacked(tmp_path):
    path = write(tmp_path / "t.parquet", {"a": ["x", "y", "z" * (4 * MAX_RECORD + 1)]}, write_statistics=False)
    with pytest.raises(InputError, match=r":3: one of the 1 record.* reaches the limit"):
        column(path)


def test_a_saved_data_set_is_its_shards_in_order_without_its_caches(tmp_path):
    texts = [str(number) for number in range(12)]
    datasets.Dataset.from_dict({"a": texts}).save_to_disk(tmp_path / "saved", num_shards=3)
    write(tmp_path / "saved/cache-1.arrow", {"a": ["mapped"]})
    files = Files(tuple(find_files("saved", tmp_path, "here")))
    assert [record.values["a"] for _, record in records(files, ["a"], "utf-8")] == texts


def test_a_saved_dataset_dict_names_its_splits(tmp_path):
    data = datasets.Dataset.from_dict(REVIEWS)
    datasets.DatasetDict(train=data, dev=data).save_to_disk(tmp_path / "saved")
    with pytest.raises(InputError, match=r"^here: .*one split: \S+saved.dev, \S+saved.train\.$"):
        find_files("saved", tmp_path, "here")


@pytest.mark.parametrize(("state", "message"), [("{", "damaged"), ("[]", "damaged"), ('{"_data_files": []}', "empty")])
def test_a_saved_data_set_without_a_list_of_files_is_refused(tmp_path, state, message):
    (tmp_path / "dataset_info.json").write_text("{}")
    (tmp_path / "state.json").write_text(state)
    with pytest.raises(InputError, match=message):
        find_files(".", tmp_path, "here")


def test_another_folder_is_refused_with_a_glob_for_its_files(tmp_path):
    write(tmp_path / "parts/0.parquet", REVIEWS)
    with pytest.raises(InputError, match=r'as in "parts.\*\.parquet"'):
        find_files("parts", tmp_path, "here")


@pytest.mark.parametrize("name", ["train.parquet", "train-00000-of-00001.parquet", "train"])
def test_the_data_folder_may_hold_parquet_or_a_saved_dataset_dict(prepared, name):
    if name == "train":
        datasets.DatasetDict(train=datasets.Dataset.from_dict(REVIEWS)).save_to_disk("data/sst2")
    else:
        write(Path("data/sst2", name), REVIEWS)
    rows = prepared({"tasks": ["sst2"]}, {"sst2/validation.jsonl": [{"sentence": "a", "label": 0}]}).rows("train")
    assert [row["references"] for row in rows] == [["positive"], ["negative"], ["positive"]]


def test_a_parquet_copy_beside_text_files_is_not_read_as_more_rows(prepared):
    write(Path("data/sst2/train-0.parquet"), REVIEWS)
    files = {f"sst2/{name}.jsonl": [{"sentence": name, "label": 0}] for name in ("train-0", "validation")}
    assert len(prepared({"tasks": ["sst2"]}, files).rows("train")) == 1


def test_a_saved_data_set_counts_by_its_rows_and_not_by_its_place_or_date(prepared):
    def step_id(folder):
        task = {"name": "own", "train": folder, "validation": folder, "input": "{sentence}", "target": "{label}"}
        return prepared({"tasks": [task]}).step("train").id

    datasets.Dataset.from_dict(REVIEWS).save_to_disk("saved", num_shards=2)
    before = step_id("saved")
    shutil.copytree("saved", "moved", copy_function=shutil.copy)
    assert step_id("moved") == before
    status = (last := Path("saved/data-00001-of-00002.arrow")).stat()
    last.write_bytes(last.read_bytes().replace(b"fine", b"dull"))
    os.utime(last, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert step_id("saved") != before
