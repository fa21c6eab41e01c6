import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sample_data import pictures, records, vectors, weights, write_pictures
from sklearn import metrics as reference

import splitsense
from splitsense import InputError, MemoryLink
from splitsense.storage import read_table, write_bytes


def outcome(run):
    """All that a run produced but its wall time."""
    history = run.history.drop(columns="train_seconds").to_csv()
    return (
        weights(run),
        run.metrics | {"train_seconds": 0},
        history,
        (run.folder / "predictions.csv").read_text(),
    )


def stop_at(step):
    def progress(stage, done, total):
        if (stage, done) == ("Training", step):
            raise KeyboardInterrupt

    return progress


@pytest.fixture
def _no_report(monkeypatch):
    monkeypatch.setattr("splitsense.report.pages.write_run_report", lambda *_: None)


class Fading(MemoryLink):
    def downlink(self, frame, rng):
        received, seconds = super().downlink(frame, rng)
        return {name: payload for name, payload in received.items() if rng.random() > 0.2}, seconds


@pytest.mark.usefixtures("_no_report")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"link": Fading},
        {"recipe": "vfl-a-ewa", "settings": {"training.momentum": 0.9}},
        {"recipe": "h-feel"},
        {"recipe": "centralized"},
    ],
)
def test_an_interrupted_run_resumes_to_the_same_result(data, options):
    whole = splitsense.run(data, steps=25, out="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        splitsense.run(data, steps=25, out="cut", progress=stop_at(14), **options)
    taken = []
    resumed = splitsense.run(data, steps=25, out="cut", progress=lambda *p: taken.append(p), **options)
    assert [done for stage, done, _ in taken if stage == "Training"] == list(range(11, 26))
    assert outcome(resumed) == outcome(whole)
    assert not Path("cut/checkpoints").exists()


@pytest.mark.usefixtures("_no_report")
def test_a_regression_resumes_after_its_normalisation_has_settled():
    views, _ = vectors(80, "ab")

    def stop(stage, done, total):
        if stage == "Training" and done == 35:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        splitsense.fit(views, views["a"][:, 0], steps=50, out="run", progress=stop)
    resumed = splitsense.fit(views, views["a"][:, 0], steps=50, out="run")
    assert weights(resumed) == weights(splitsense.fit(views, views["a"][:, 0], steps=50))


def test_a_full_disk_at_any_write_loses_nothing(monkeypatch):
    source, sync = records(*vectors(60, "ab")), os.fsync
    expected = outcome(splitsense.run(source, steps=30))
    for allowed in itertools.count():
        writes = itertools.count()

        def failing(descriptor, writes=writes, allowed=allowed):
            if next(writes) == allowed:
                raise OSError("No space left on device")

        monkeypatch.setattr(os, "fsync", failing)
        try:
            splitsense.run(source, steps=30, out=f"run{allowed}")
            break
        except OSError:
            monkeypatch.setattr(os, "fsync", sync)
            assert outcome(splitsense.run(source, steps=30, out=f"run{allowed}")) == expected
    assert allowed > 15


def test_a_killed_command_resumes_to_the_same_result(data, command):
    words = ["run", str(data), "--steps", "300", "--set", "threads=1"]
    process = subprocess.Popen([sys.executable, "-m", "splitsense", *words])
    while process.poll() is None and not list(Path().glob("runs/*/checkpoints/coordinator/*.safetensors")):
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert "Resuming" in command(*words).stderr
    assert outcome(splitsense.load("runs/data-lean")) == outcome(splitsense.run(data, steps=300))


def test_a_failed_write_leaves_the_old_file():
    write_bytes(path := Path("file"), b"old")
    with pytest.raises(TypeError):
        write_bytes(path, "not bytes")
    assert [entry.read_bytes() for entry in Path().iterdir()] == [b"old"]


@pytest.mark.usefixtures("_no_report")
def test_a_finished_run_is_replaced_only_on_request_and_only_by_a_finished_one(data):
    first = splitsense.run(data, steps=3)
    before = outcome(first)
    assert splitsense.run(data, steps=3).folder.name == "data-lean-2"
    with pytest.raises(InputError, match="holds a finished run"):
        splitsense.run(data, steps=4, out=first.folder)
    with pytest.raises(InputError, match="belongs to the finished run"):
        first.predict(data, out=first.folder / "predictions.csv")
    with pytest.raises(KeyboardInterrupt):
        splitsense.run(data, steps=20, out=first.folder, overwrite=True, progress=stop_at(12))
    assert outcome(first) == before
    assert splitsense.run(data, steps=4, out=first.folder, overwrite=True).metrics["steps"] == 4
    assert sorted(path.name for path in Path("runs").iterdir()) == ["data-lean", "data-lean-2"]


def test_a_folder_of_other_things_is_never_written_into(data):
    with pytest.raises(InputError, match="is not a run folder"):
        splitsense.run(data, out=data, overwrite=True)


def test_an_interrupted_run_is_not_resumed_with_other_settings_or_data(data):
    with pytest.raises(KeyboardInterrupt):
        splitsense.run(data, steps=20, out="run", progress=stop_at(12))
    with pytest.raises(InputError, match="has not finished"):
        splitsense.load("run")
    with pytest.raises(InputError, match=r"training\.steps = 20, not 30"):
        splitsense.run(data, steps=30, out="run")
    (data / "a/c0/s000.png").write_bytes((data / "a/c0/s003.png").read_bytes())
    with pytest.raises(InputError, match="other samples"):
        splitsense.run(data, steps=20, out="run")


def test_two_runs_cannot_share_a_folder(data):
    def intrude(stage, done, total):
        if stage == "Training":
            splitsense.run(data, steps=5, out="run")

    with pytest.raises(InputError, match="in use"):
        splitsense.run(data, steps=5, out="run", progress=intrude)


def test_the_figures_are_those_that_scikit_learn_gets_from_the_predictions():
    views, labels = vectors(400, "ab", spread=3)
    run = splitsense.fit(views, labels, steps=40, test=0.3)
    table, metrics = pd.read_csv(run.folder / "predictions.csv"), run.metrics
    truth = labels[table["id"]]
    assert metrics["accuracy"] == reference.accuracy_score(truth, table["prediction"]) < 1
    assert metrics["balanced_accuracy"] == pytest.approx(
        reference.balanced_accuracy_score(truth, table["prediction"])
    )
    matrix = reference.confusion_matrix(truth, table["prediction"])
    assert metrics["confusion"] == [[str(t), str(p), matrix[t, p]] for t, p in np.argwhere(matrix)]
    silent = run.predict({"b": views["b"][table["id"]]})
    assert metrics["without"]["a"] == reference.accuracy_score(truth, silent["prediction"])

    run = splitsense.fit(views, values := views["a"][:, 0], steps=40, test=0.3)
    table = pd.read_csv(run.folder / "predictions.csv")
    assert run.metrics["rmse"] == pytest.approx(
        reference.root_mean_squared_error(values[table["id"]], table["prediction"])
    )


def test_weight_averaging_is_scored_on_single_views():
    metrics = splitsense.fit(*pictures(90, "ab"), recipe="h-feel", steps=12, test=0.4).metrics
    assert metrics["accuracy"] == pytest.approx(np.mean(list(metrics["alone"].values())))
    assert metrics["without"]["a"] == metrics["alone"]["b"]


def test_a_fresh_process_predicts_without_labels_from_any_subset_of_devices(trained):
    views, labels = pictures(30, "abc", seed=1)
    subsets = ["".join(names) for size in (1, 2, 3) for names in itertools.combinations("abc", size)]
    for names in subsets:
        write_pictures(Path(names), {name: views[name] for name in names}, labels, flat=True)
    script = (
        "import sys, splitsense\nfor d in sys.argv[2:]: splitsense.predict(sys.argv[1], d, out=d + '.csv')"
    )
    subprocess.run([sys.executable, "-c", script, trained[1].folder, *subsets], check=True)
    for names in subsets:
        assert read_table(Path(f"{names}.csv"))["prediction"].tolist() == [f"c{label}" for label in labels]


@pytest.mark.usefixtures("_no_report")
@pytest.mark.parametrize("recipe", ["lean", "vfl-b-cat", "h-feel", "centralized"])
def test_predicting_gives_the_runs_own_test_predictions(data, recipe):
    run = splitsense.run(data, recipe=recipe, steps=10)
    stored = pd.read_csv(run.folder / "predictions.csv").set_index("id")
    again = splitsense.load(run.folder).predict(data).set_index("id").loc[stored.index]
    pd.testing.assert_frame_equal(again, stored, atol=1e-5)


def test_a_sample_that_nobody_has_keeps_its_row():
    views, labels = vectors(90, "ab", spread=0.3)
    run = splitsense.fit(views, labels, steps=40)
    views["a"][[3, 4]] = views["b"][4] = np.nan
    predicted = run.predict(views)["prediction"]
    assert predicted.isna().tolist() == [row == 4 for row in range(90)]
    assert (predicted.drop(4) == np.delete(labels, 4)).all()


def test_predicting_for_other_devices_or_shapes_is_explained():
    views, labels = vectors(60, "ab")
    run = splitsense.fit(views, labels, steps=2)
    with pytest.raises(InputError, match=r"model's devices \(a, b\)"):
        run.predict({"z": views["a"]})
    with pytest.raises(InputError, match=r"wrong shape: \(5,\)"):
        run.predict({"a": views["a"][:, :5]})


def test_training_continues_with_a_new_class_a_new_device_and_one_gone():
    first = splitsense.fit(*vectors(300, "abc", spread=0.5), steps=80)
    one_step = splitsense.fit(*vectors(100, "abc", spread=0.5, seed=1), start_from=first, steps=1, test=0.3)
    assert one_step.metrics["accuracy"] == 1
    grown = splitsense.fit(*vectors(200, "abd", classes=4, spread=0.5, seed=2), start_from=first, steps=150)
    views, labels = vectors(200, "abcd", classes=4, spread=0.5, seed=3)
    for devices in ("abcd", "a", "d"):
        assert (grown.predict(views, devices=list(devices))["prediction"] == labels).mean() > 0.95


def test_a_continued_regression_keeps_its_units():
    x = np.random.default_rng(0).uniform(0, 10, (400, 1))
    first = splitsense.fit({"a": x}, x[:, 0], steps=200)
    upper = x[x[:, 0] > 7]
    assert splitsense.fit({"a": upper}, upper[:, 0], start_from=first, steps=1, test=0.3).metrics["rmse"] < 1


def test_a_continued_run_is_not_tested_on_what_the_first_one_learned(trained):
    folder, first = trained
    second = splitsense.run(folder, start_from=first, steps=2, seed=5)
    learned = set(read_table(first.folder / "samples.csv").query("part != 'test'")["id"])
    assert second.metrics["test_samples"] == 30
    assert not learned & set(read_table(second.folder / "predictions.csv")["id"])
    with pytest.raises(InputError, match=r"model\.width = 8"):
        splitsense.run(folder, start_from=first, settings={"model.width": 8})


def test_the_stored_experiment_repeats_the_run(trained):
    assert weights(splitsense.run(trained[1].folder / "experiment.toml")) == weights(trained[1])


def test_a_fitted_run_can_be_saved_and_a_newer_format_is_refused():
    views, labels = vectors(60, "ab")
    run = splitsense.fit(views, labels, steps=5)
    run.save("kept")
    pd.testing.assert_frame_equal(splitsense.predict("kept", views), run.predict(views))
    facts = Path("kept/run.json")
    facts.write_text(json.dumps(json.loads(facts.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="newer splitsense"):
        splitsense.load("kept")


def test_any_name_is_safe_for_a_device(tmp_path):
    names = ["../../up", "coordinator", ".", "雷达", "a/b"]
    views, labels = vectors(60, names)
    run = splitsense.fit(views, labels, steps=2, out="deep/er/run")
    assert {path.parent for path in tmp_path.rglob("*.safetensors")} == {
        run.folder / "weights",
        run.folder / "weights/devices",
    }
    assert len(weights(run)) == 5  # The device called coordinator shares a file name, not a folder.
    assert len(run.predict({"../../up": views["."]})) == 60
