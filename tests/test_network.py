"""Training across real processes."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from processes import Site, free_address
from sample_data import pictures, write_pictures
from sample_series import FORECAST, blob, follower, wave, write_frames, write_recordings

import splitsense
from splitsense import InputError, Series

ONE_THREAD = {"threads": 1}


@pytest.fixture
def site(tmp_path, data):
    made = Site(tmp_path / "site", data, "ab")
    yield made
    made.close()


def until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def checkpoints(site):
    return [int(path.stem) for path in site.root.glob("run/checkpoints/coordinator/[0-9]*.safetensors")]


def assert_as_in_one_process(site, **options):
    assert site.finish() == 0, site.log()
    assert [site.finish(name) for name in site.devices] == [0] * len(site.devices)
    settings = ONE_THREAD | options.pop("settings", {})
    alone = splitsense.compare(
        site.data, options.pop("recipe", "lean"), 1, jobs=1, settings=settings, **options
    )
    folder = alone.folder / alone.trials["folder"][0]
    assert (site.root / "run/predictions.csv").read_bytes() == (folder / "predictions.csv").read_bytes()
    for name in site.devices:
        stored = folder / f"weights/devices/{name}.safetensors"
        assert (site.root / name / "weights.safetensors").read_bytes() == stored.read_bytes()
        assert not (site.root / "run/weights/devices" / stored.name).exists()
    return json.loads((site.root / "run/metrics.json").read_text()), json.loads(
        (folder / "metrics.json").read_text()
    )


def test_killing_any_party_leaves_the_result_of_one_process(site):
    site.start_all(steps=300)
    for victim, step in (("a", 30), ("coordinator", 90), ("b", 150)):
        until(lambda step=step: max(checkpoints(site), default=0) >= step)
        site.kill(victim)
        # A folder that grows meanwhile does not change the run.
        (new := site.data / "a/c0/new.png").write_bytes((site.data / "a/c0/s000.png").read_bytes())
        site.start(victim, **({"steps": 300} if victim == "coordinator" else {}))
    assert site.finish() == 0, site.log()
    new.unlink()
    networked, alone = assert_as_in_one_process(site, steps=300)
    assert networked["airtime_seconds"] == alone["airtime_seconds"] and not networked["notes"]
    assert site.log().count("Going back to the last checkpoint") == 2


def test_past_the_wait_training_goes_on_and_takes_the_device_back(site):
    options = {"steps": 900, "wait_s": 0.2}
    site.start_all(**options)
    until(lambda: checkpoints(site))
    site.kill("b")
    until(lambda: "Going on without b" in site.log())
    lost_at = max(checkpoints(site))
    until(lambda: max(checkpoints(site), default=0) > lost_at + 45)
    # The coordinator can even be restarted while the device is away.
    site.kill("coordinator")
    site.start("coordinator", **options | {"wait_s": 1.5})
    until(lambda: "Resuming" in site.log())
    site.start("b")
    assert (site.finish(), site.finish("b")) == (0, 0), site.log()
    figures = json.loads((site.root / "run/metrics.json").read_text())
    assert 45 < figures["devices"]["b"]["silent_steps"] < 850 and figures["alone"]["b"] > 0.9
    assert re.search(r"b was not heard in \d+ of 900 steps", (site.root / "run/report.html").read_text())


def test_a_forecast_with_the_coordinators_own_sensor_and_weights_by_consent(tmp_path):
    data = write_recordings(tmp_path / "d", {"b": follower(20)["b"]})
    for name, rate in (("fast", 30), ("slow", 12)):
        times = np.arange(20 * rate) / rate
        write_frames(data / name / "r", times, blob(np.tanh(wave(times)), 8))
    site = Site(tmp_path / "site", data, ["fast", "slow"])
    options = FORECAST | {
        "look_back": 0.1,
        "recipe": "hetslfedavg",
        "steps": 5,
        "settings": {"model.width": 4},
    }
    try:
        site.start("coordinator", data=data / "b", reveal_labels=True, **options)
        site.start("fast", share_weights=True)
        site.start("slow")
        assert (site.finish(), site.finish("slow")) == (2, 2)
        assert "--share-weights" in site.log() and "--share-weights" in site.log("slow")
        site.start("coordinator", data=data / "b", reveal_labels=True, **options)
        site.start("slow", share_weights=True)
        assert_as_in_one_process(site, **options)
    finally:
        site.close()


def test_labels_that_only_the_coordinator_holds_stay_there_by_default(tmp_path):
    views, labels = pictures(60, "ab")
    site = Site(tmp_path / "site", write_pictures(tmp_path / "d", views, labels, flat=True), "ab")
    table = tmp_path / "labels.csv"
    table.write_text("id,label\n" + "".join(f"s{k:03},c{label}\n" for k, label in enumerate(labels)))
    with pytest.raises(InputError, match="--reveal-labels"):
        splitsense.coordinator(site.keys / "coordinator", site.address, "run", labels=table, recipe="lean")
    try:
        site.start_all(labels=table, steps=100)
        figures, _ = assert_as_in_one_process(site, labels=table, steps=100, recipe="label-free")
    finally:
        site.close()
    assert (figures["recipe"], figures["accuracy"]) == ("label-free", 1)
    assert figures["devices"]["a"]["downlink_bits_per_sample"] == 0


def test_events_are_detected_across_the_network(tmp_path):
    times = np.arange(1000) / 10
    bumps = Series(times, np.sin(times) + 5 * (times % 10 < 1))
    site = Site(tmp_path / "site", write_recordings(tmp_path / "d", {"a": bumps, "b": bumps}), "ab")
    (table := tmp_path / "e.csv").write_text(
        "id,start,end,label\n" + "".join(f"r,{k}0,{k}1,bump\n" for k in range(10))
    )
    options = {"labels": table, "look_back": 1, "steps": 50, "recipe": "label-dp"}
    try:
        site.start_all(**options)
        secret = {"privacy.secret": site.keys / "coordinator/label-secret"}
        assert assert_as_in_one_process(site, settings=secret, **options)[0]["epsilon"] == 2
    finally:
        site.close()


@pytest.mark.parametrize("recipe", ["centralized", "h-feel"])
def test_recipes_that_move_raw_data_or_labels_are_refused(site, recipe):
    with pytest.raises(InputError, match="only on one machine"):
        splitsense.coordinator(site.keys / "coordinator", site.address, "run", recipe=recipe)


def test_the_documented_example_runs(tmp_path):
    page = (Path(__file__).parent.parent / "docs/network.md").read_text()
    [script] = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    write_pictures(tmp_path / "DATA", *pictures(60, ["radar", "camera"]))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = script.replace("127.0.0.1:7700", free_address()).replace("--out run", "--out run --steps 40")
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert "radar has joined" in done.stderr and "Step 40 of 40: loss" in done.stderr
    assert json.loads(Path("run/metrics.json").read_text())["accuracy"] > 0.9


def test_what_is_wrong_with_a_devices_files_is_not_told_to_the_coordinator(site):
    for path in site.data.glob("b/*/*.png"):
        path.write_bytes(b"private")
    site.start_all(steps=2)
    assert (site.finish(), site.finish("b")) == (2, 2)
    assert str(site.data) in site.log("b") and "'b' refuses" in site.log() and ".png" not in site.log()
