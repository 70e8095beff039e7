import csv
import gzip
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.data.readers import delimited, json_records, text_files
from benchmark.data.readers.records import Naming, Record, read_parallel, read_records
from benchmark.data.readers.text_files import MAX_RECORD
from benchmark.errors import InputError

COLUMNS = ["text", "label"]
CLEAN = [{"text": "good, café", "label": "1"}, {"text": "bad", "label": "0"}]
JSON_LINES = '{"text": "good, café", "label": 1}\n{"label": "0", "text": "bad", "more": [{}]}\n'


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def values(path, columns=COLUMNS, **options):
    return [record.values for record in read_records(path, columns, **options)]


SAME_TABLE = {
    "clean.csv": 'text,label\n"good, café",1\nbad,0\n',
    "windows.CSV": '\ufefftext,label\r\n"good, café",1\r\nbad,0',
    "old_mac.csv": 'text,label\r"good, café",1\rbad,0\r',
    "semicolons.csv": "text;label\ngood, café;1\nbad;0\n",
    "pipes.csv": "label|text\n1|good, café\n0|bad\n",
    "tabs.csv": "text\tlabel\ngood, café\t1\nbad\t0\n",
    "declared.csv": "sep=;\ntext;label\ngood, café;1\nbad;0\n",
    "titled.csv": 'Our "reviews\nExported, today, by me\n\ntext;label\ngood, café;1\nbad;0\n',
    "empty_rows.csv": ',\ntext,label\n\n"good, café",1\n,\n  \nbad,0\n,\n',
    "header_case.csv": ' Text ,LABEL\n"good, café",1\nbad,0\n',
    "typed.csv": 'label, text\n1, "good, café"\n0, bad\n',
    "pandas_index.csv": ',text,label\n0,"good, café",1\n1,bad,0\n',
    "joined.csv": '\ufefftext,label\n"good, café",1\n\ufefftext,label\nbad,0\n',
    "exact_name_wins.csv": 'Text,text,label\nx,"good, café",1\ny,bad,0\n',
    "clean.tsv": "text\tlabel\ngood, café\t1\nbad\t0\n",
    "all_quoted.tsv": '"text"\t"label"\n"good, café"\t1\n"bad"\t0\n',
    "clean.jsonl": JSON_LINES,
    "windows.ndjson": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "lines.json": JSON_LINES,
    "array.json": json.dumps(CLEAN),
    "indented.json": json.dumps(CLEAN, indent=2),
    "packed.JSONL.GZ": gzip.compress(JSON_LINES.encode()),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_every_way_of_saving_a_table_reads_alike(write, name):
    assert values(write(name, SAME_TABLE[name])) == CLEAN


TYPED = ["NA", "null", "007", "1.0", "2020-01-01", ' a "b" ', '"c"', "d\ne", "f\r\n\r\ng", "h\ti", "j\u2028k", ""]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
@pytest.mark.parametrize("header", [COLUMNS, COLUMNS[::-1]])
def test_cells_written_by_the_csv_module_stay_as_typed(tmp_path, name, separator, header):
    rows = [{"text": text, "label": "x"} for text in TYPED]
    with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, header, delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)
    assert values(tmp_path / name) == rows


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('a ",', max_size=5).filter(lambda text: '""' not in text), min_size=1, max_size=6))
def test_bare_quotes_in_tsv_are_text_and_never_merge_rows(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("tsv") / "a.tsv"
    path.write_text("text\tlabel\tother\n" + "".join(f"{text}\t1\t{text[::-1]}\n" for text in texts))
    assert values(path, ["text", "other"]) == [{"text": text, "other": text[::-1]} for text in texts]


def test_json_scalars_keep_their_spelling(write):
    spellings = ["1.0", "1.50", "1e3", "-0", "12345678901234567890", "true", "false", "null", '"2020-01-01"']
    path = write("a.jsonl", "".join(f'{{"text": {spelling}}}\n' for spelling in spellings))
    assert [row["text"] for row in values(path, ["text"])] == [*spellings[:7], "", "2020-01-01"]


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.csv", 'Title\n\ntext,label\n"a\nb",1\n\nc,0\n', [4, 7]),
        ("a.tsv", 'text\tlabel\n"a\nb"\t1\n\nc\t0\n', [2, 5]),
        ("a.json", '[\n {\n  "text": "a"\n },\n\n {"text": "c"}\n]', [2, 6]),
        ("a.txt", "\na\r\n \r\nc", [2, 4]),
    ],
)
def test_records_know_the_line_they_start_on(write, name, content, lines):
    assert [record.line for record in read_records(write(name, content), ["text"])] == lines


def test_plain_text_gives_one_record_a_line(write):
    path = write("notes.en", '\ufeff a, "b" \r\n\nc\u2028d\x0ce\n')
    assert values(path, ["Text"]) == [{"Text": ' a, "b" '}, {"Text": "c\u2028d\x0ce"}]


@pytest.mark.parametrize("name", ["clean.csv", "clean.jsonl"])
def test_optional_columns_come_only_if_they_are_there(write, name):
    assert values(write(name, SAME_TABLE[name]), ["text"], optional=["label", "group"]) == CLEAN


def test_nan_is_missing_like_null_and_so_is_a_key_that_other_rows_have(write):
    path = write("a.jsonl", '{"text": "a"}\n{"text": "b", "label": NaN}\n{"text": "NaN", "label": 1}')
    assert [(row["text"], row["label"]) for row in values(path)] == [("a", ""), ("b", ""), ("NaN", "1")]


def test_a_dot_names_a_part_of_an_object_or_of_each_in_a_list(write):
    rows = [
        {"pair": {"en": "one", "de": "eins"}, "answers": [{"text": "a"}, {"text": "b"}], "no.": 1},
        {"pair": {"en": "two"}, "answers": [], "no.": 2},
    ]
    path = write("a.json", json.dumps(rows))
    assert values(path, ["Pair.DE", "answers.text", "no."], nested=["answers.text"]) == [
        {"Pair.DE": "eins", "answers.text": '["a", "b"]', "no.": "1"},
        {"Pair.DE": "", "answers.text": "[]", "no.": "2"},
    ]
    with pytest.raises(InputError, match=r':1: no column "pair.fr".*en, de'):
        values(path, ["pair.fr"])


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("keys", [("version", "data"), ("data", "version")])
def test_squads_file_gives_the_hubs_rows(write, indent, keys):
    answers = [{"answer_start": 4, "text": "mill"}, {"answer_start": 0, "text": "The mill"}]
    qas = [{"id": "a", "question": "What burnt?", "answers": answers}, {"id": "b", "question": "Why?", "answers": []}]
    parts = {"version": "v2.0", "data": [{"title": "Fire", "paragraphs": [{"qas": qas, "context": "The mill burnt."}]}]}
    path = write("a.json", json.dumps({key: parts[key] for key in keys}, indent=indent))
    rows = values(path, ["title", "context", "question", "answers"], nested=["answers"])
    assert [[*row.values()] for row in rows] == [
        ["Fire", "The mill burnt.", "What burnt?", '{"text": ["mill", "The mill"], "answer_start": ["4", "0"]}'],
        ["Fire", "The mill burnt.", "Why?", '{"text": [], "answer_start": []}'],
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "Ada B-PER\nleft O\n\n\n#home O\n"),
        ("eng.train", "-DOCSTART- -X- -X- O\n\nAda NNP B-NP B-PER\nleft VBD B-VP O\n\n#home NN B-NP O"),
        ("a.tsv", "Ada\tB-PER\r\nleft\tO\r\n\t\r\n#home\tO\r\n"),
        ("a.iob2", "# sent_id = 1\n1\tAda\tB-PER\tO\n2\tleft\tO\tO\n\n# sent_id = 2\n1\t#home\tO\tO\n"),
    ],
)
def test_conll_columns_give_a_record_for_each_sentence(write, name, content):
    assert values(write(name, content), ["tokens", "tags"], nested=["tokens"]) == [
        {"tokens": '["Ada", "left"]', "tags": "B-PER O"},
        {"tokens": '["#home"]', "tags": "O"},
    ]


def test_a_word_without_its_tag_is_refused(write):
    with pytest.raises(InputError, match=":10: each word needs a line of 2 columns"):
        values(write("a.txt", "word O\n" * 9 + "alone\n"), ["tokens", "tags"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '1,"good, café"\n0,bad\n'),
        ("a.csv", "sep=;\n1;good, café\n\n0;bad\n"),
        ("a.tsv", '"1"\t"good, café"\n"0"\t"bad"\n'),
        ("a.txt", "1\tgood, café\n0\tbad\n"),
    ],
)
def test_a_table_without_a_header_takes_its_names(write, name, content):
    assert values(write(name, content), naming=Naming(("label", "text"))) == CLEAN
    with pytest.raises(InputError, match="but 3 columns are named"):
        values(write(name, content), naming=Naming(("label", "text", "more")))


def test_a_title_that_repeats_the_column_is_not_the_header(write):
    assert values(write("a.csv", "Reviews,\nid,reviews\n1,good\n"), ["reviews"]) == [{"reviews": "good"}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_used(write, encoding):
    assert values(write("a.csv", SAME_TABLE["clean.csv"].encode(encoding)), encoding=encoding) == CLEAN


GOOD = '{"text": "a", "label": "1"}'
BAD_FILES = [
    ("a.csv", "text,label\na,1\nb,c,0\n", ":3: this row has 3 cell"),
    ("a.csv", "text,label\na\n", ":2: this row has 1 cell"),
    ("a.tsv", 'text\tlabel\n"a\t1\nb\nc"\t0\n', ":3: this row has 1 cell"),
    ("a.csv", 'text,label\n"a,1\nb,0\n', ":2: a quote .* not closed"),
    ("a.csv", 'text,label\n"a,1\n"b",0\n', ":2: a quote .* not closed"),
    ("a.csv", "text,label,text\na,1,b\n", ':1: the column "text" is there 2 times'),
    ("a.csv", "Title\nid;text;lable\n1;a;0\n", ':2: no column "label".*id, text, lable. Did you mean "lable"'),
    ("a.csv", "Title\nsentence,class\na,0\n", ':2: no column "text".*sentence, class. Use one of these'),
    ("a.csv", "text,label\n", ": empty"),
    ("a.csv", "", ": empty"),
    ("a.txt", "\n \n", ": empty"),
    ("a.json", " [ ] ", ": empty"),
    ("a.txt", "a\n", ':1: no column "label". A plain text file'),
    ("a.jsonl", '{"text": "a"}\n{"text": "b", "lable": 1}', ':1: no column "label".*Did you mean "lable"'),
    ("a.jsonl", GOOD + '\n{"other": "b"}\n', ':2: no column "text"'),
    ("a.json", '{"data": [{"title": "a", "paragraphs": [{"context": "b"}]}]}', ":1: in SQuAD's layout"),
    ("a.jsonl", '{"text": "a", "label": 1, "text": "b"}', ':1: the column "text" is there 2 times'),
    ("a.jsonl", '{"text": ["a"], "label": 1}', ':1: "text" holds a list'),
    ("a.jsonl", '{"text": {}, "label": 1}', ':1: "text" holds an object'),
    ("a.jsonl", '{"text": "\\ud83d", "label": 1}', ":1: .* half of a character"),
    ("a.jsonl", f"{GOOD}\n{GOOD[:-1]}\n{GOOD}\n", ":2: broken JSON"),
    ("a.jsonl", f"{GOOD}\n{GOOD[:-3]}", ":2: broken JSON"),
    ("a.jsonl", '["a", 1]\n', ":1: broken JSON: expected an object"),
    ("a.jsonl", '{"text": ' + "[" * 100_000, ":1: broken JSON: nested too deeply"),
    ("a.json", f"[{GOOD},\n{GOOD}", ":2: broken JSON"),
    ("a.json", f"[{GOOD}]\n[{GOOD}]", ":2: broken JSON: more follows"),
    ("a.jsonl.gz", GOOD, ":1: broken gzip"),
    ("a.jsonl.gz", gzip.compress(f"{GOOD}\n".encode())[:-8], r":\d: broken gzip"),
    ("a.xls", "PK", ": cannot read .xls files as text. Export"),
    ("a.xlsx", "PK", ": cannot be read as a workbook"),
    ("a.csv", "text,label\na,1\ncafé,0\n".encode("cp1252"), ":3: this is not utf-8 text.*`encoding:`"),
    ("a.csv", "text,label\n".encode("utf-16-le"), ":1: a NUL suggests that this is not utf-8 text"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD_FILES, ids=[case[2] for case in BAD_FILES])
def test_a_bad_file_is_refused_with_its_place(write, name, content, message):
    with pytest.raises(InputError, match=re.escape(name) + message):
        values(write(name, content))


def test_a_value_that_spells_the_missing_column_is_not_taken_for_the_header(write):
    with pytest.raises(InputError, match=r'a\.csv:1: no column "text"'):
        values(write("a.csv", "kind,body\nimage,a\ntext,b\nimage,c\n"), ["text"])


def test_a_missing_file_a_folder_and_an_unknown_encoding_are_refused(tmp_path, write):
    with pytest.raises(InputError, match="no such file"):
        values(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="cannot be read"):
        values(tmp_path)
    with pytest.raises(InputError, match='unknown encoding "ansi-8"'):
        values(write("a.csv", "text"), encoding="ansi-8")


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [("a.txt", "a\n", "x"), ("a.jsonl", GOOD + '\n{"text": "', "x"), ("a.csv", 'text\n"', "x" * 999 + "\n")],
    ids=["text", "json", "csv"],
)
def test_a_record_past_the_limit_is_refused(write, name, start, filler):
    with pytest.raises(InputError, match=":2: this record reaches the limit"):
        values(write(name, start + filler * (MAX_RECORD // len(filler) + 10)), ["text"])


@pytest.fixture
def small_limits(monkeypatch):
    """Millions of lines take seconds to read."""
    for module in (text_files, delimited, json_records):
        monkeypatch.setattr(module, "MAX_RECORD", 10_000)
        monkeypatch.setattr(module, "MAX_LINES", 100)


@pytest.mark.parametrize(
    ("name", "start", "filler", "message"),
    [
        ("a.csv", "text,b\n", '"' + "x" * 999 + '\n",', ":2: this record reaches the limit"),
        ("a.tsv", "text\tb\tc\n", '"' + "x" * 999 + '\n"\t', ":2: this record reaches the limit"),
        ("a.csv", 'text,b\n"', "x\n", ":2: this record reaches the limit"),
        ("a.json", '{"text": [', "1,\n", ":1: this record reaches the limit"),
        ("a.json", "", " " * 999, ":1: this record reaches the limit"),
        ("a.csv", "text,b\n", ",\n", ":2: over 100 empty lines"),
        ("a.txt", "a\n", "\n", ":2: over 100 empty lines"),
    ],
    ids=["csv cells", "tsv cells", "csv lines", "json lines", "json spaces", "empty rows", "empty lines"],
)
def test_many_small_pieces_do_not_escape_the_limits(write, small_limits, name, start, filler, message):
    with pytest.raises(InputError, match=message):
        values(write(name, start + filler * 200), ["text"])


@pytest.mark.parametrize(
    ("name", "start", "row"),
    [
        ("a.csv", "text,b\n", '"%s\n",1\n\n'),
        ("a.tsv", "text\tb\n", '"%s\t1\n\n'),
        ("a.json", "", '{"text":\n"%s"}\n\n'),
    ],
)
def test_the_limits_start_again_at_each_record(write, small_limits, name, start, row):
    assert len(values(write(name, start + row % ("x" * 99) * 200), ["text"])) == 200


def test_a_long_line_may_be_a_row_but_is_not_searched_for_a_header(write):
    line = "x" * 300_000
    assert values(write("a.csv", f"text\n{line}\nb\n"), ["text"]) == [{"text": line}, {"text": "b"}]
    with pytest.raises(InputError, match=":1: no header within"):
        values(write("a.csv", f"{line}\ntext\nb\n"), ["text"])


def test_the_limit_is_on_a_record_not_on_an_array_in_one_line(write):
    rows = [{"text": letter * (MAX_RECORD // 4)} for letter in "abcde"]
    assert values(write("a.json", json.dumps(rows)), ["text"]) == rows


@pytest.mark.parametrize(
    ("name", "start", "row"), [("a.txt", "", "a\n"), ("a.csv", "text\n", "a\n"), ("a.json", "[", '{"text": "a"},')]
)
def test_the_first_record_comes_without_reading_the_rest(write, name, start, row):
    path = write(name, (start + row * 200_000).encode() + b"\xff")
    assert next(read_records(path, ["text"])).values == {"text": "a"}


def test_parallel_files_are_paired_by_line(write):
    paths = {"de": write("a.de", "\ufeffeins\r\n\r\n\r\nvi\rer\r\n\r\n"), "en": write("a.en", "one\n\nthree\nfour")}
    assert list(read_parallel(paths)) == [
        Record(1, {"de": "eins", "en": "one"}),
        Record(3, {"de": "", "en": "three"}),
        Record(4, {"de": "vi\rer", "en": "four"}),
    ]


@pytest.mark.parametrize(
    ("german", "english", "message"),
    [("a\nb\n", "a\n", r"a\.de:2: .*a\.en ends before"), ("a\rb\r", "a\rb\r", "CR alone"), ("", "\n", "empty")],
)
def test_parallel_files_that_do_not_line_up_are_refused(write, german, english, message):
    with pytest.raises(InputError, match=message):
        list(read_parallel({"de": write("a.de", german), "en": write("a.en", english)}))
