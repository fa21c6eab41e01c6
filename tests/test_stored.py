"""What each release stored must open in this one.

`stored/make.py` wrote the archives. The keys in them guard nothing.
"""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from processes import free_address

import splitsense

RELEASES = sorted((Path(__file__).parent / "stored").glob("*.tar.xz"))


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def _unpacked(request, _own_folder):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")


@pytest.mark.parametrize("name", ["lean", "vfl-a-cat", "label-free", "forecast"])
def test_a_run_predicts_as_it_did(name):
    splitsense.predict(name, "series" if name == "forecast" else "pictures", out="now.csv")
    then, now = pd.read_csv(f"{name}.csv"), pd.read_csv("now.csv")
    # Another processor may round a code to the next level.
    pd.testing.assert_frame_equal(now.select_dtypes("number"), then.select_dtypes("number"), atol=0.05)
    assert now["id"].equals(then["id"])


def test_a_run_is_reported_continued_and_resumed(caplog):
    assert "Test accuracy" in splitsense.load("lean").report().read_text()
    assert splitsense.run("pictures", start_from="lean", steps=1).metrics["devices"]["b"]["link"] == "ble"
    resumed = splitsense.run(
        "interrupted/experiment.toml", out="interrupted", settings={"data.folder": "pictures"}
    )
    assert "Resuming" in caplog.text
    assert resumed.history["loss"].iloc[0] == splitsense.load("lean").history["loss"].iloc[0]


def test_a_comparison_keeps_its_trials():
    then = pd.read_csv("comparison/trials.csv")
    settings = {"model.width": 2, "threads": 1}
    now = splitsense.compare(
        "pictures", repeats=2, steps=2, jobs=1, out="comparison", settings=settings
    ).trials
    assert now["train_seconds"][0] == pytest.approx(then["train_seconds"][0], rel=1e-12) and len(now) == 2


def test_simulated_data_is_read():
    assert splitsense.check("room", test=0).complete == 5


def test_keys_and_a_devices_folder_serve_live_prediction():
    address, sample = free_address(), np.asarray(Image.open("pictures/a/c0/s000.png"))
    splitsense.keys("site/keys", add="c")
    with (
        splitsense.LiveCoordinator("site/keys/coordinator", address, "site/run", deadline_s=0.05) as found,
        splitsense.LiveDevice("site/keys/a", address, "site/a") as device,
    ):
        device.push("new", sample)
        prediction = next(iter(found))
    assert (prediction["id"], prediction["silent"]) == ("new", ["b"])
