from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sample_data import records, vectors
from scipy import stats

import splitsense
from splitsense import InputError
from splitsense.report.sweeps import against
from splitsense.settings.sweeps import parse_sweeps


def test_a_grid_gives_one_tidy_table_with_students_intervals():
    sweep = {"codec": ["int1", "int8"], "sensors": np.array([1, 3])}
    found = splitsense.compare(records(*vectors(200, "abc", spread=3)), sweep=sweep, steps=15, jobs=1)
    trials, summary = (pd.read_csv(found.folder / f"{name}.csv") for name in ("trials", "summary"))
    assert list(trials.columns[:4]) == ["recipe", "seed", "codec", "sensors"] and len(trials) == 12
    assert summary[["codec", "sensors", "runs", "uplink_bits_per_sample"]].values.tolist() == [
        ["int1", 1, 3, 8],
        ["int1", 3, 3, 8],
        ["int8", 1, 3, 64],
        ["int8", 3, 3, 64],
    ]
    assert (
        trials.filter(regex=r"^devices\..\.parameters").count(axis=1).tolist() == trials["sensors"].tolist()
    )
    runs = trials["accuracy"][:3]
    low, high = stats.t.interval(0.95, 2, runs.mean(), stats.sem(runs))
    assert summary.loc[0, ["accuracy_low", "accuracy_high"]].tolist() == pytest.approx(
        [max(low, 0), min(high, 1)]
    )
    assert {"sweep1-test.pdf", "sweep2-airtime.pdf"} <= {path.name for path in found.folder.glob("plots/*")}


def test_a_swept_position_is_simulated_anew_and_a_swept_power_is_not(command):
    words = ["--sweep", "radars.radar_1.position=[0,0,1],[1,1,1]", "--sweep", "link.power_dbm=0,10"]
    done = command(
        "compare", "radar-room", *words, "--set=scene.samples=20", "--steps=2", "--repeats=1", "--jobs=1"
    )
    assert done.returncode == 0, done.stderr
    assert len(list(Path("runs").glob("radar-room-data-*"))) == 2
    trials = pd.read_csv("runs/radar-room-compare/trials.csv")
    assert trials["radars.radar_1.position"].tolist() == ["[0, 0, 1]"] * 2 + ["[1, 1, 1]"] * 2
    snr_db = trials["devices.radar_1.snr_db"]
    assert snr_db[1] - snr_db[0] == pytest.approx(10) and abs(snr_db[2] - snr_db[0]) > 0.1
    assert len({path.read_text() for path in Path("runs").glob("*-compare/trials/*/run.json")}) == 2


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("int2, int4", ["int2", "int4"]),
        ("-30,1e3,true", [-30, 1000.0, True]),
        ("[1, 2]", [[1, 2]]),
        ("[0,0,1],[1,1,1]", [[0, 0, 1], [1, 1, 1]]),
        ('[["a"], ["a", "b"]]', [["a"], ["a", "b"]]),
    ],
)
def test_values_as_people_type_them(text, values):
    assert parse_sweeps([f"key = {text}"]) == {"key": values}


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"model.widht": [1]}, r"Did you mean 'model\.width'"),
        ({"model.width": [4, 0]}, r"model\.width = 0"),
        ({"model.width": [4, 4]}, "a value twice"),
        ({"model.width": 4}, "needs a list"),
        ({"sensors": [3]}, "there are 2"),
        ({"seed": [1]}, "--repeats"),
        ({"steps": range(1, 10**9)}, "the limit is 10,000"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_run(sweep, message):
    with pytest.raises(InputError, match=message):
        splitsense.compare(records(*vectors(30, "ab")), sweep=sweep)
    assert not Path("runs").exists()


def test_a_swept_key_may_also_be_the_name_of_a_figure():
    sweep = {"coordinator": ["a", "b"], "devices.a.link": ["ble", "lora"]}
    summary = splitsense.compare(records(*vectors(30, "ab")), repeats=1, sweep=sweep, steps=1, jobs=1).summary
    assert summary[list(sweep)].values.tolist() == [["a", "ble"], ["a", "lora"], ["b", "ble"], ["b", "lora"]]


def test_trials_of_a_part_that_has_since_been_edited_are_not_reused(data):
    text = "from torch import nn\ndef encoder(shape):\n"
    text += "    return nn.Sequential(nn.Flatten(), nn.Linear(256, 4))\n"
    options = {"repeats": 1, "steps": 1, "jobs": 1, "encoder": "edited_parts:encoder"}
    Path("edited_parts.py").write_text(text)
    splitsense.compare(data, **options)
    Path("edited_parts.py").write_text(text.replace("4", "44"))
    with pytest.raises(InputError, match="your own parts as they were"):
        splitsense.compare(data, **options)


@pytest.mark.parametrize(
    ("key", "values", "title", "places"),
    [
        ("radars.door.position", ["[0, 1.4, 1]", "[0, -0.3, 1]"], "door y (m)", [-0.3, 1.4]),
        ("link.power_dbm", [-30, -20], "link power (dBm)", [-30, -20]),
        ("codec", ["int2", "int4"], "codec", [0, 1]),
    ],
)
def test_a_plots_axis_has_the_quantity_and_its_unit(key, values, title, places):
    table = pd.DataFrame({"recipe": "lean", key: values, "rmse": 2.0, "rmse_low": 1.0, "rmse_high": 3.0})
    [axes] = against(table, [key], key, "rmse", "RMSE").axes
    assert (axes.get_xlabel(), list(axes.lines[0].get_xdata())) == (title, places)


def test_a_study_written_into_the_data_folder_is_no_device(data, monkeypatch):
    monkeypatch.chdir(data)
    (data / "a/plan.json").write_text("{}")
    splitsense.compare(".", repeats=1, steps=1, jobs=1)
    assert list(splitsense.check(".").devices) == ["a", "b"]
