"""Names of classes, groups and devices stay text in every page, table and file name."""

import csv
import json
import os
import re
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from sample_data import records, vectors

import splitsense
from splitsense.data.holders import OwnFolder
from splitsense.experiments.deployment.surveying import Surveyed
from splitsense.network import survey
from splitsense.network.keys import Keys
from splitsense.progress import silent
from splitsense.storage import read_table

NAMES = ["=1+<blink>", '@"><blink>../..\\x', "-雷达\x1b[2J\r+$_{"]
READ = [name.replace("\r", "\n") for name in NAMES]


def assert_all_text(folder):
    tables, pages = list(folder.rglob("*.csv")), list(folder.rglob("*.html"))
    assert tables and pages
    for table in tables:
        with table.open(newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file))
        assert len({len(row) for row in rows}) == 1, table
        assert [cell for row in rows for cell in row if re.match(r"\s*([=+@]|-[^\d.])", cell)] == [], table
    for page in pages:
        tags, parser = [], HTMLParser()
        parser.handle_starttag = lambda tag, _, seen=tags: seen.append(tag)
        parser.feed(page.read_text(encoding="utf-8"))
        assert "table" in tags and "blink" not in tags, page
    for path in Path().rglob("*"):
        assert path.is_relative_to(folder) or path in folder.parents
        assert re.fullmatch(r"[\w%.-]+", path.name), path


def named(count=36):
    views, labels = vectors(count, NAMES[:2])
    return views, records(views, np.array(NAMES)[labels], np.array(NAMES).repeat(count // 3))


def test_a_run_its_predictions_audit_and_export():
    views, source = named()
    run = splitsense.run(source, steps=2, out="a/b/run")
    run.predict(views, out=run.folder / "new.csv")
    splitsense.audit(run.folder, source)
    index = json.loads((splitsense.export(run.folder) / "export.json").read_bytes())
    assert_all_text(Path("a/b/run"))
    samples = read_table(run.folder / "samples.csv")
    assert set(samples["label"]) == set(samples["group"]) == set(READ)
    assert {f"p_{name}" for name in READ} <= set(read_table(run.folder / "new.csv"))
    assert set(index["devices"]) == set(NAMES[:2])


def test_a_comparison_by_group():
    splitsense.compare(named()[1], "lean", 1, each_group=True, steps=2, jobs=1, out="a/b/compared")
    assert_all_text(Path("a/b/compared"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_names_that_are_not_utf_8():
    views, labels = vectors(30, "a")
    odd = os.fsdecode("é".encode("latin-1"))
    for index, (sample, label) in enumerate(zip(views["a"], labels, strict=True)):
        (folder := Path(f"data/a{odd}/c{label}{odd}")).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{index}{odd}.npy", sample)
    (folder / f"{odd}.npy").write_text("damaged")
    run = splitsense.run("data", steps=2, out="run")
    assert run.metrics["classes"] == [rf"c{label}\udce9" for label in range(3)]
    assert len(read_table(run.folder / "left-out.csv")) == 1
    assert splitsense.predict("run", "data")["prediction"].count() == 30

    device = Surveyed(OwnFolder("a", folder.parent), silent)
    listing = survey.decode(device.answer(survey.encode(survey.List([]))))
    files = {entry.path: f"a/{entry.path}" for entry in listing.entries}
    inventory = survey.decode(device.answer(survey.encode(survey.Read(files, {}))))
    assert (len(inventory.ids), len(inventory.left_out)) == (30, 1)


def test_a_device_with_keys_may_be_named_in_any_script():
    assert Keys.read(splitsense.keys("keys", "雷达 1.a", "127.0.0.1") / "雷达 1.a", False).name == "雷达 1.a"
