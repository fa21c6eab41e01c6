import json
import select
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from processes import Site
from sample_data import pictures, write_pictures
from sample_series import (
    FORECAST,
    as_records,
    blob,
    follower,
    wave,
    write_frames,
    write_recordings,
    write_series,
)
from test_network import until

import splitsense
from splitsense import Series
from splitsense.experiments.deployment.joining import DeviceFolder
from splitsense.network import client


def trained_site(root, folder, devices, **options):
    site = Site(root / "site", folder, devices)
    try:
        site.start_all(**options)
        assert [site.finish(name) for name in site.running] == [0] * len(site.running), site.log()
    finally:
        site.close()
    return site


def offline(site):
    """The same weights as an ordinary run."""
    folder = shutil.copytree(site.root / "run", "offline", ignore=shutil.ignore_patterns(".network"))
    (site.root / "run/weights/devices").mkdir(exist_ok=True)
    shutil.copytree(site.root / "run/weights/devices", f"{folder}/weights/devices", dirs_exist_ok=True)
    for name in site.devices:
        shutil.copy(site.root / name / "weights.safetensors", f"{folder}/weights/devices/{name}.safetensors")
    return splitsense.load(folder)


def go_live(stack, site, folders=None, **options):
    hub = stack.enter_context(
        splitsense.LiveCoordinator(site.keys / "coordinator", site.address, site.root / "run", **options)
    )
    timer = threading.Timer(60, hub.close)
    timer.start()
    stack.callback(timer.cancel)
    sensors = {
        name: stack.enter_context(
            splitsense.LiveDevice(
                site.keys / name, site.address, site.root / name, folder=(folders or {}).get(name)
            )
        )
        for name in site.devices
    }
    until(lambda: hub.connected >= set(site.devices))
    return hub, iter(hub), sensors


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    root = tmp_path_factory.mktemp("live")
    return trained_site(root, write_pictures(root / "data", *pictures(90, "ab")), "ab", steps=60)


def test_pushed_samples_get_the_offline_prediction_and_the_silent_are_named(classifier):
    views, labels = pictures(6, "ab", seed=1)
    run = offline(classifier)
    with ExitStack() as stack:
        hub, found, sensors = go_live(stack, classifier, deadline_s=0.4)
        for row, expected in run.predict(views).iterrows():
            for name, sensor in sensors.items():
                sensor.push(f"x{row}", views[name][row])
            answer = next(found)
            assert (answer["id"], answer["prediction"], answer["silent"]) == (
                f"x{row}",
                f"c{labels[row]}",
                [],
            )
            assert answer["probabilities"]["c0"] == pytest.approx(expected["p_c0"], abs=1e-5)
        sensors["a"].push("late", views["a"][0])
        answer = next(found)
        assert answer["silent"] == ["b"]
        assert answer["probabilities"]["c0"] == pytest.approx(
            run.predict({"a": views["a"]})["p_c0"][0], abs=1e-5
        )
        sensors["b"].push("late", views["b"][0])
        sensors["b"].push("parting", views["b"][0])
        sensors["b"].close()
        until(lambda: hub.connected == {"a"})
        assert next(found)["id"] == "parting"
        for row in (1, 2):
            sensors["a"].push("again", views["a"][row])
            assert next(found)["prediction"] == f"c{row}"


def test_a_device_that_missed_the_end_of_training_hears_it_from_the_live_coordinator(classifier):
    state = shutil.copytree(classifier.root / "a", "state")
    DeviceFolder(Path(state)).record(finished=False)
    with splitsense.LiveCoordinator(
        classifier.keys / "coordinator", classifier.address, classifier.root / "run"
    ):
        splitsense.device(classifier.data / "a", classifier.keys / "a", classifier.address, state)
    assert splitsense.LiveDevice.is_trained(state)


def test_each_party_exports_its_own_model(classifier):
    for folder, name in (("a", "a.onnx"), ("run", "coordinator.onnx")):
        assert [path.name for path in splitsense.export(classifier.root / folder, folder).glob("*.onnx")] == [
            name
        ]


def test_the_commands_print_a_line_for_each_file_that_appears(classifier, tmp_path):
    (tmp_path / "new").mkdir()
    command = [sys.executable, "-m", "splitsense"]
    words = [
        [
            "coordinator",
            "--keys",
            classifier.keys / "coordinator",
            "--listen",
            classifier.address,
            "--out",
            classifier.root / "run",
        ],
        [
            "device",
            "new",
            "--keys",
            classifier.keys / "a",
            "--connect",
            classifier.address,
            "--out",
            classifier.root / "a",
        ],
    ]
    hub, sensor = (
        subprocess.Popen([*command, *w, "--live"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for w in words
    )
    try:
        assert any("Connected" in line for line in sensor.stderr)
        write_pictures(tmp_path, {"new": pictures(2, "a", seed=2)[0]["a"][1:]}, [0], flat=True)
        assert select.select([hub.stdout], [], [], 30)[0]
        answer = json.loads(hub.stdout.readline())
    finally:
        for process in (hub, sensor):
            process.kill()
            process.communicate()
    assert (answer["id"], answer["prediction"], answer["silent"]) == ("s000", "c1", ["b"])


def test_frames_and_a_growing_series_are_forecast_as_offline_despite_a_wrong_clock(tmp_path, monkeypatch):
    def camera(times):
        return blob(np.tanh(wave(times) / 2))

    data = write_recordings(tmp_path / "d", {"b": follower(30)["b"]})
    write_frames(data / "camera/r", np.arange(600) / 20, camera(np.arange(600) / 20))
    options = FORECAST | {"look_back": 0.2, "recipe": "lean", "reveal_labels": True, "steps": 40}
    site = trained_site(tmp_path, data, ["camera"], data=data / "b", **options)
    now, frames_s, power = 1_800_000_000, np.arange(40) / 20, follower(2)["b"]
    power = Series(now + power.times, power.values, ["value"])
    expected = offline(site).predict(
        as_records({"camera": Series(now + frames_s, camera(frames_s)), "b": power})
    )

    class Ahead:
        monotonic = time.monotonic

        @staticmethod
        def time():
            return time.time() + 100

    monkeypatch.setattr(client, "time", Ahead)
    for name in ("own", "frames"):
        (tmp_path / name).mkdir()
    with ExitStack() as stack:
        _, found, sensors = go_live(stack, site, {"camera": "frames"}, data="own", deadline_s=20)
        sensor = sensors["camera"]._sensor
        until(lambda: sensor.stride_s)
        assert sensor.offset_s == pytest.approx(100, abs=0.05)
        sensor.offset_s = 100
        answers = []
        for first, end, count in ((0, 10, 8), (10, 20, 10)):
            write_frames(
                tmp_path / "frames/r",
                now + 100 + frames_s[2 * first : 2 * end],
                camera(frames_s[2 * first : 2 * end]),
            )
            write_series(tmp_path / "own/r.csv", Series(power.times[:end], power.values[:end]))
            answers += [next(found) for _ in range(count)]
    answers.sort(key=lambda answer: answer["time"])
    assert not any(answer["silent"] for answer in answers)
    for column in ("time", "prediction", "lower", "upper"):
        np.testing.assert_allclose(
            [answer[column] for answer in answers], expected[column], atol=1e-3, rtol=0
        )
