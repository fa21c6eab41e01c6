"""Exported models, run by ONNX Runtime on raw samples, against the run's own predictions."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from sample_data import pictures, records, vectors, write_pictures
from sample_series import FORECAST, as_records, blob, wave, write_frames, write_series
from torch import nn

import splitsense
from splitsense import InputError, Record, Series
from splitsense.data import samples
from splitsense.experiments.exports.exporting import export
from splitsense.experiments.exports.portable import Loading

EXAMPLE = Path(__file__).parent.parent / "examples/onnx_device.py"
RNG = np.random.default_rng
# On the edge between two levels, the last digit of a sum decides a code.
UNROUNDED = {"codec.uplink": "float32"}


def index_of(folder):
    return json.loads((folder / "export.json").read_bytes())


def call(folder, model, given):
    session = onnxruntime.InferenceSession(folder / model["file"])
    typed = {name: np.asarray(given[name], end["type"]) for name, end in model["inputs"].items()}
    return session.run(list(model["outputs"]), typed)


def answers(folder, views):
    """As a user would get them, from `export.json` alone. What a silent device sends is to be ignored."""
    index, codes = index_of(folder), {}
    for name, given in views.items():
        given = given if isinstance(given, dict) else {"sample": given}
        [codes[f"code_{name}"]] = call(folder, index["devices"][name], given)
    model, count = index["coordinator"], len(given["sample"])
    noise = {name: np.full([count, *end["shape"][1:]], np.nan) for name, end in model["inputs"].items()}
    present = [[name in views for name in model["devices"]]] * count
    return np.column_stack(call(folder, model, noise | codes | {"present": present}))


def assert_same(found, table, rounded=False):
    """Where codes are `rounded`, a few samples may have one on the neighbouring level."""
    expected = table.filter(
        regex="^p_" if table.columns[-1].startswith("p_") else "^(prediction|lower|upper)$"
    )
    assert np.ptp(expected.to_numpy(), axis=0).min() > 1e-3
    assert found.shape == expected.shape
    assert np.quantile(abs(found - expected.to_numpy()).max(1), 0.9 if rounded else 1) < 1e-4


@pytest.fixture(scope="module")
def lean(tmp_path_factory):
    """Colour pictures that are shrunk, and rows of numbers from a device with the coordinator's name."""
    root = tmp_path_factory.mktemp("lean")
    grey, labels = pictures(90, "rgb", side=45)
    views = {"a/b": np.stack(list(grey.values()), -1)[:, :, :37]}
    views["coordinator"] = 4 * np.eye(3, 6)[labels] + RNG(0).normal(100, 3, (90, 6))
    run = splitsense.run(
        records(views, labels), steps=20, out=root / "run", settings={"data.max_pixels": 400}
    )
    return views, run, export(run)


def test_pictures_and_arrays_are_classified_as_in_pytorch_whoever_is_silent(lean):
    views, run, folder = lean
    for heard in (views, {"a/b": views["a/b"]}, {"coordinator": views["coordinator"]}):
        assert_same(answers(folder, heard), run.predict(heard), rounded=True)
    one = {name: batch[:1] for name, batch in views.items()}
    np.testing.assert_allclose(answers(folder, one), answers(folder, views)[:1], atol=1e-6)


def test_with_every_device_silent_the_answer_is_each_class_s_share(lean):
    model = index_of(lean[2])["coordinator"]
    zeros = {name: np.zeros([1, *end["shape"][1:]]) for name, end in model["inputs"].items()}
    np.testing.assert_allclose(call(lean[2], model, zeros)[0], [[1 / 3] * 3], atol=0.02)


def test_the_files_have_safe_names_and_nothing_of_this_machine(lean):
    _, run, folder = lean
    names = ["a%2Fb.onnx", "coordinator.device.onnx", "coordinator.onnx", "export.json"]
    assert (folder, sorted(path.name for path in folder.iterdir())) == (run.folder / "onnx", names)
    assert not any(b"portable.py" in (folder / name).read_bytes() for name in names)
    assert index_of(folder)["devices"]["a/b"]["inputs"] == {
        "sample": {"type": "uint8", "shape": [None, 45, 37, 3]}
    }


def test_the_example_gives_the_4_bit_code_without_pytorch(lean, tmp_path):
    views, _, folder = lean
    write_pictures(tmp_path, {"a": views["a/b"][:1]}, [0], flat=True)
    words = [sys.executable, "-X", "importtime", EXAMPLE, folder, "a/b", tmp_path / "a/s000.png"]
    done = subprocess.run(words, capture_output=True, text=True, check=True, timeout=60)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in imported and not imported & {"torch", "splitsense", "onnx"}
    code = np.array(json.loads(done.stdout))
    [expected] = call(folder, index_of(folder)["devices"]["a/b"], {"sample": views["a/b"][:1]})
    np.testing.assert_allclose(code, expected[0], atol=1e-6)
    np.testing.assert_allclose(levels := (code + 1) * 7.5, levels.round(), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "dtype", "size"),
    [
        ((131, 175, 3), "uint8", None),
        ((9, 50), "png", (20, 20)),
        ((48, 64), "depth", None),
        ((3, 100), "int16", None),
        ((100, 3), "float64", (8, 8)),
        ((2, 3, 30, 40), "float32", None),
        ((30, 40, 2), "complex64", None),
        ((50,), "complex64", None),
        ((50,), "float32", (4, 10)),
    ],
)
def test_raw_samples_are_laid_out_and_resized_as_in_training(shape, dtype, size, tmp_path):
    values = RNG(0).integers(256, size=shape)
    if dtype in ("png", "depth"):
        raw = (
            values.astype(np.uint8) if dtype == "png" else np.where(values < 90, 0, values).astype(np.uint16)
        )
        source = write_pictures(tmp_path, {"a": [raw]}, [0], flat=True) / "a/s000.png"
    else:
        raw = source = (values + 1j * values[::-1] if "complex" in dtype else values).astype(dtype)
    form = samples.usual_form([source], 400, size)
    raw = np.stack([raw.real, raw.imag], -1) if "complex" in dtype else raw
    np.testing.assert_allclose(
        Loading(form)(torch.from_numpy(raw[None]))[0], samples.load(source, form), 1e-6
    )


def test_whole_recordings_with_missing_values_and_of_unequal_length():
    rng, labels = RNG(0), np.arange(24) % 2
    lengths = [50, *rng.integers(30, 50, 23)]
    padded = np.full((24, 50, 2), np.nan)
    for row, label, length in zip(padded, labels, lengths, strict=True):
        row[:length] = np.sin(np.arange(length) * (1 + label))[:, None] + rng.normal(0, 0.5, (length, 2))
        row[[0, 7, 8, length - 1], 0] = row[20] = np.nan
    found = [
        Record("a", f"s{k}", Series(np.arange(length) / 10, padded[k, :length], ["x", "y"]), labels[k])
        for k, length in enumerate(lengths)
    ]
    run = splitsense.run(found, steps=10, settings=UNROUNDED)
    assert_same(answers(export(run), {"a": padded}), run.predict(found))


def filmed(seconds=20):
    """Depth frames with holes and a series far from zero, both at 10 a second."""
    times = np.arange(10 * seconds) / 10
    frames = blob(np.tanh(wave(times)))
    frames[RNG(0).random(frames.shape) < 0.1] = 0
    return times, frames, 1e6 + wave(times - 0.5)


def windows(values, points):
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(values, points, 0), -1, 1)


@pytest.mark.parametrize(
    ("recipe", "settings"), [("lean", UNROUNDED), ("hetslagg", {"model.width": 4, "training.batch_size": 8})]
)
def test_forecasts_from_depth_frames_and_the_own_series(recipe, settings, tmp_path, capfd):
    times, frames, values = filmed()
    write_frames(tmp_path / "d/camera/r", times, frames)
    write_series(tmp_path / "d/b/r.csv", Series(times, values := values.round(6)))
    options = FORECAST | {"look_back": 0.2, "settings": settings | {"data.max_pixels": 100}}
    run = splitsense.run(tmp_path / "d", recipe=recipe, steps=10, **options)
    capfd.readouterr()
    folder, table = export(run), run.predict(tmp_path / "d")
    timing = index_of(folder)["devices"]["b"]["timing"]
    assert (timing["points"], timing["columns"], timing["step_s"]) == (3, ["value"], pytest.approx(0.1))
    clips = {"sample": windows(frames, 3), "ages_s": [[0.2, 0.1, 0]] * len(table)}
    assert_same(answers(folder, {"camera": clips, "b": windows(values[:, None], 3)}), table)
    assert capfd.readouterr() == ("", "")


def test_events_in_windows_of_a_series(tmp_path):
    times = np.arange(1200) / 10
    values = wave(times) + 3 * (times % 10 > 8.5)
    rows = "".join(f"r,{start + 0.5},{start + 2},fall\n" for start in range(8, 118, 10))
    (tmp_path / "events.csv").write_text("id,start,end,label\n" + rows)
    found = as_records({"a": Series(times, values)})
    run = splitsense.run(found, labels="events.csv", look_back=2, stride=0.1, steps=10, settings=UNROUNDED)
    folder = export(run)
    assert_same(
        estimates := answers(folder, {"a": windows(values[:, None], 21)}), table := run.predict(found)
    )
    model = index_of(folder)["coordinator"]
    assert model["classes"] == ["background", "fall"]
    np.testing.assert_equal(1 - estimates[:, 0] >= model["threshold"], table["prediction"] == "fall")


def test_the_parties_of_a_networked_run_each_export_their_own_part(tmp_path):
    views, labels = pictures(60, "a", side=20)
    settings = {"codec.uplink": "int8", "training.learning_rate": 0.1}
    run = splitsense.run(records(views, labels), recipe="vfl-a-cat", steps=40, out="run", settings=settings)
    table, state = run.predict(views), tmp_path / "state"
    told = run.experiment.model_dump(mode="json", include={"seed", "model", "codec", "training"})
    state.mkdir()
    (state / "device.json").write_text(json.dumps({"format": 1, "name": "a", "settings": told}))
    with pytest.raises(InputError, match="has not finished training"):
        export(state)
    shutil.move("run/weights/devices/a.safetensors", state / "weights.safetensors")

    device, coordinator = index_of(export(state)), index_of(export("run", "elsewhere"))
    assert (device["coordinator"], coordinator["devices"]) == (None, {})
    [code] = call(state / "onnx", device["devices"]["a"], {"sample": views["a"]})
    given = {"code_a": code, "present": np.ones((60, 1))}
    assert_same(call(Path("elsewhere"), coordinator["coordinator"], given)[0], table, rounded=True)


class Branching(nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 4)

    def forward(self, batch):
        return super().forward(batch if batch.sum() > 0 else -batch)


class Halves:
    def encode(self, values, rng):
        return values.astype("<f2").tobytes()

    def decode(self, payload, shape):
        return np.frombuffer(payload, "<f2").reshape(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "h-feel"}, "average their weights"),
        ({"settings": {"codec.uplink": Halves}}, "only the built-in codecs"),
        ({"encoder": Branching}, "The model of 'a' cannot be written as ONNX"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused_in_one_line(options, message, capfd):
    views, labels = pictures(30, "a") if "recipe" in options else vectors(30, "a")
    run = splitsense.run(records(views, labels), steps=1, **options)
    capfd.readouterr()
    with pytest.raises(InputError, match=message) as refusal:
        export(run)
    assert "\n" not in str(refusal.value) and not (run.folder / "onnx").exists()
    assert capfd.readouterr() == ("", "")
