import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_series import dataset_of

import splitsense
from splitsense import InputError, Record
from splitsense.data.labels import guess_task, numbers
from splitsense.data.tables import IdFinder, Row, read_ids, read_labels
from splitsense.storage import read_table, write_table

WORDS = st.text("ab07 ,;|\"'é雷", min_size=1).map(str.strip).filter(bool)


def saved(text, name="labels.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def samples(count=12):
    return [Record("a", f"{index:03}", np.arange(3.0) + index) for index in range(count)]


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n007,walk\n8,sit down\n",
        "\ufeffID;Label\r\n007;walk\r\n8;sit down",
        "sep=;\nid;label;\n007;walk;\n;;\n8;sit down;\n",
        "Label of each id\n\nid\tlabel\n\n007\twalk\n8\tsit down\n\n",
        'note, label , id\n"a, b", walk , 007\n,"sit down",8\n',
        "id,label\r007,walk\rid,label\r8,sit down\r",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert [row[1:3] for row in read_labels(saved(text))] == [("007", "walk"), ("8", "sit down")]


@given(st.lists(st.tuples(WORDS, WORDS, WORDS), max_size=5), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_is_read_back(rows, separator):
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "t.csv")).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator).writerows([("id", "label", "group"), *rows])
        assert [row[1:4] for row in read_labels(path)] == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,class\n000,a\n", "needs a header with the columns id and label"),
        ("id,label\n000,1,5\n", "line 2 has more cells"),
        ('id,label\n000,"a\n001,b\n', "quote left open"),
        ("id,label\n000,é\n".encode("cp1252"), "not UTF-8"),
        ("id,label\n000,a\n001,b\n000,b\n", "conflicting labels for '000': 'a' on line 2 and 'b' on line 4"),
        ("id,label\nx,a\ny,b\n", "no ids in common"),
        ("id,label\n" + "".join(f"{i:03},same\n" for i in range(12)), "1 classes"),
        ("id,label\n000,1.5\n001,2.5\n002,3.5\n003,2.5 m\n", "'2.5 m'"),
        ("id;label\n000;1,234\n001;2,345\n", "decimals or thousands"),
    ],
)
def test_a_table_that_cannot_be_used_is_explained(text, message):
    with pytest.raises(InputError, match=f"labels.csv.*{message}"):
        splitsense.check(samples(), labels=saved(text))


def test_spellings_of_a_class_are_one_class_and_blank_labels_are_left_out():
    labels = ["Walk", "walk", "walk ", "WALK", "3", "3.0", "3", "3", "", "#N/A", "walk", "3"]
    found = splitsense.check(
        samples(), labels=saved("id,label\n" + "".join(f"{i},{c}\n" for i, c in enumerate(labels)))
    )
    assert {name: parts.total() for name, parts in found.classes.items()} == {"3": 5, "walk": 5}
    assert [entry[1:] for entry in found.left_out] == [("sample 008", "no label"), ("sample 009", "no label")]


def test_typed_ids_are_forgiven_only_while_one_sample_fits():
    finder = IdFinder({"walk/007", "walk/1", "sit/1", "8", "08"})

    def find(text):
        return finder.find(Path("t"), Row(1, text))

    assert {find(text) for text in ("walk/007", "Walk\\007.PNG", "7", "7.0")} == {"walk/007"}
    assert (find("8"), find("08"), find("9")) == ("8", "08", None)
    with pytest.raises(InputError, match="could mean 'sit/1' or 'walk/1'"):
        find("1")


@pytest.mark.parametrize(
    "text", ["1/5\n007\n", "\ufeffID\r\n1/5\r\n\r\n 007 ", '"1/5"\n"007"', "id;x\n1/5;a\n007;b"]
)
def test_an_id_list_reads_the_same_however_it_was_saved(text):
    assert [row.id for row in read_ids(saved(text))] == ["1/5", "007"]


@pytest.mark.parametrize(
    "labels",
    [
        ["1234.5", "-0.25"],
        ["1234,5", "-0,25"],
        ["1,234.5", "−.25"],
        ["1.234,5", "-2,5E-1"],
        ["1 234,5", "-0,250"],
    ],
)
def test_numbers_are_read_with_either_decimal_sign(labels):
    assert [numbers(labels, "t")[text] for text in labels] == [1234.5, -0.25]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["walk", "sit"], "classification"),
        ([1, 2, 5] * 9, "classification"),
        (list(range(50)) * 5, "classification"),
        (list(range(18, 80)) * 5, "regression"),
        (range(100), "regression"),
        ([0.5, 1.0, 1.5], "regression"),
    ],
)
def test_the_task_follows_from_the_labels(labels, task):
    assert guess_task([str(label) for label in labels], "t") == task


def test_text_stays_text_in_a_spreadsheet_and_comes_back_whole():
    cells = ["=1+1", "@x", "-a", "+1+1", "-1.5", "007", "NA"]
    write_table(path := Path("t.csv"), pd.DataFrame({"id": cells}))
    assert path.read_text().split() == ["id", "'=1+1", "'@x", "'-a", "'+1+1", "-1.5", "007", "NA"]
    assert read_table(path)["id"].tolist() == cells


def test_headers_line_ends_and_foreign_bytes_stay_text_too():
    write_table(path := Path("t.csv"), pd.DataFrame({"=a": ["x\r=b", "'=c", "caf\udce9"]}))
    assert path.read_bytes() == b"'=a\n\"x\n=b\"\n''=c\ncaf\\udce9\n"
    assert read_table(path).to_dict("list") == {"=a": ["x\n=b", "'=c", r"caf\udce9"]}


@pytest.mark.parametrize(
    "typed", ["walk.", "\uff57\uff41\uff4c\uff4b", "walk\0", "\u200bwalk", "sit\u00a0down", "#REF!"]
)
def test_a_slip_in_one_label_makes_no_new_class(typed):
    rows = "".join(f"{k:03},{typed if k == 0 else ('walk', 'sit down')[k % 2]}\n" for k in range(12))
    dataset = dataset_of(samples(), labels=saved(f"id,label\n{rows}"), test=0)
    assert dataset.labels.classes == ["sit down", "walk"] and len(dataset.ids) == 12 - (typed == "#REF!")
