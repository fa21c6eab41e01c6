import json
import shutil
import sys

import numpy as np
import pytest
import typer
from sample_data import pictures, records, vectors
from sample_series import FORECAST, as_records, blob, follower, wave
from typer.testing import CliRunner

import splitsense
from splitsense import InputError, Series
from splitsense.cli import runs as command
from splitsense.experiments.audits import input_leaks, label_leaks, measuring
from splitsense.experiments.audits.auditing import audit

EXACT = {"codec": "float32", "test": 0.25, "steps": 20}


@pytest.fixture
def brief(monkeypatch):
    """The trained decoder's steps are most of the time that a small audit takes."""
    monkeypatch.setattr(input_leaks, "STEPS", 40)


@pytest.fixture
def pageless(brief, monkeypatch):
    monkeypatch.setattr(measuring, "write_audit_report", lambda *arguments: None)


def audited(views, labels, **options):
    return audit(splitsense.fit(views, labels, **options), (views, labels)).figures


def test_labels_unrelated_to_the_inputs_come_from_gradients_alone(pageless):
    rng = np.random.default_rng(0)
    views = {name: rng.normal(size=(600, 40)) for name in "abc"}
    # A device's gradients are those of the samples that it holds, and not of all that were asked for.
    views["b"][::3] = np.nan
    devices = audited(views, np.arange(600) % 4, coordinator="c", recipe="lean", steps=12)["devices"]
    assert list(devices) == ["a", "b"]
    for device in devices.values():
        found = device["labels"]
        assert (found["received"], found["chance"]) == ("gradients", 0.25)
        assert min(found["traffic"].values()) > 0.6
        assert list(found["own_data"].values()) == pytest.approx([0.25, 0.25], abs=0.1)


def test_numbers_unrelated_to_the_inputs_come_from_gradients_alone(pageless):
    rng = np.random.default_rng(0)
    figures = audited({"a": rng.normal(size=(400, 10))}, rng.normal(50, 3, 400), **EXACT | {"steps": 5})
    found = figures["devices"]["a"]["labels"]
    assert figures["score"] == "r2"
    assert min(found["traffic"].values()) > 0.5
    assert max(found["own_data"].values()) < 0.05


def test_the_published_scheme_gives_its_labels_away(pageless):
    views, labels = pictures(240, "a")
    figures = audited(views, np.random.default_rng(0).permutation(labels), recipe="vfl-a-ewa", steps=6)
    assert figures["replayed_steps"] == 6
    assert min(figures["devices"]["a"]["labels"]["traffic"].values()) > 0.95


def test_a_trained_encoder_tells_labels_that_noise_hides_in_the_inputs(pageless):
    rng = np.random.default_rng(0)
    view = rng.normal(size=(500, 40))
    found = audited({"a": view}, view[:, 0] > 0, steps=120)["devices"]["a"]["labels"]
    assert max(found["own_data"].values()) < 0.8 < min(found["encoder"].values())


def test_inputs_are_rebuilt_as_far_as_their_rank_fits_the_code(pageless):
    rng = np.random.default_rng(0)
    views = {
        "flat": rng.normal(size=(600, 2)) @ rng.normal(size=(2, 100)),
        "noise": rng.normal(size=(600, 100)),
    }
    devices = audited(views, np.arange(600) % 2, **EXACT)["devices"]
    assert devices["flat"]["inputs"]["trained_r2"] > 0.9
    # Eight values cannot explain more than eight of a hundred independent ones.
    assert all(-0.05 < devices["noise"]["inputs"][key] < 0.08 for key in ("linear_r2", "trained_r2"))


def test_only_the_trained_decoder_undoes_what_is_not_linear():
    codes = np.random.default_rng(0).uniform(-1, 1, (900, 2)).astype(np.float32)
    inputs = np.column_stack([codes**2, codes.prod(1)])
    rebuilt = input_leaks.rebuild(codes[:600], inputs[:600], codes[600:])
    assert input_leaks.explained(rebuilt["linear"], inputs[600:]) == pytest.approx(0, abs=0.05)
    assert input_leaks.explained(rebuilt["trained"], inputs[600:]) > 0.95


def test_a_common_class_does_not_pass_for_a_leak():
    labels = (np.arange(400) < 40).astype(float)
    scores = label_leaks.recover(np.zeros((400, 3), np.float32), labels, classes=True, seed=0)
    assert scores == {"no_labels": 0.5, "few_labels": 0.5}


def test_weight_averaging_hands_over_the_labels(pageless):
    device = audited(*pictures(40, "a"), recipe="h-feel", steps=2)["devices"]["a"]
    assert (device["labels"]["received"], device["inputs"]["sent"]) == ("labels", "weights")
    assert device["labels"]["traffic"] == {"no_labels": 1, "few_labels": 1}


def test_raw_views_give_the_inputs_away_and_bring_nothing_back(pageless):
    device = audited(*pictures(40, "a"), recipe="centralized", steps=2)["devices"]["a"]
    assert (device["labels"]["received"], device["labels"]["traffic"]) == ("nothing", None)
    assert device["inputs"]["sent"] == "raw"
    assert device["inputs"]["linear_r2"] > 0.999


def test_a_forecast_is_audited_on_series_and_clips(brief):
    views, times = follower(40), np.arange(400) / 10
    source = as_records(views | {"camera": Series(times, blob(wave(times) / 3, side=8))})
    result = audit(splitsense.run(source, **FORECAST, steps=10, out="run"), source)
    devices = result.figures["devices"]
    assert list(devices) == ["a", "camera"]
    # b repeats a, so a device needs no traffic to know much of it.
    assert devices["a"]["labels"]["own_data"]["few_labels"] > 0.5
    assert {"inputs-1.pdf", "inputs-2.pdf"} < {path.name for path in (result.folder / "plots").iterdir()}


def test_the_command_writes_a_page_and_leaves_the_run_as_it_was(data, brief):
    name = "<b>$x^{$"
    (data / "a").rename(data / name)
    run = splitsense.run(data, steps=4, coordinator="b", out="run")
    before = {path: path.read_bytes() for path in run.folder.rglob("*") if path.is_file()}
    (app := typer.Typer()).command()(command.audit)
    printed = (
        CliRunner().invoke(app, ["run", "--data", str(data.rename("moved"))], catch_exceptions=False).output
    )
    assert name in printed
    assert "ids name their class" in printed
    page = (run.folder / "audit/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x^{$" in page
    assert name not in page
    assert json.loads((run.folder / "audit/audit.json").read_bytes())["format"] == 1
    assert {path: path.read_bytes() for path in before} == before


def test_asking_for_rare_classes_more_often_is_noted(pageless):
    views, _ = vectors(60, "a")
    [note] = audited(views, np.arange(60) < 8, steps=2)["notes"]
    assert "training.balance" in note


def test_an_audit_is_refused_without_the_runs_own_data_and_weights(data, tmp_path):
    run = splitsense.run(data, steps=1, out="run").folder
    changed = shutil.copytree(data, tmp_path / "changed")
    shutil.copy(changed / "a/c0/s003.png", changed / "a/c0/s000.png")
    with pytest.raises(InputError, match="are not those of the run"):
        audit(run, changed)
    settings = run / "experiment.toml"
    settings.write_text(settings.read_text().replace(data.as_posix(), "gone"))
    with pytest.raises(InputError, match=r"is gone\. With --data"):
        audit(run)
    (run / "weights/devices/b.safetensors").unlink()
    with pytest.raises(InputError, match="lacks the weights of b"):
        audit(run, data)


def test_a_run_from_arrays_needs_them_again(monkeypatch):
    views, labels = vectors(30, "a")
    run = splitsense.fit(views, labels, steps=1)
    with pytest.raises(InputError, match="learned from arrays"):
        audit(run)
    with pytest.raises(InputError, match=r"data=\(views, y\)"):
        audit(run, views)
    with pytest.raises(InputError, match="are not those of the run"):
        audit(run, records(views, labels[::-1]))
    monkeypatch.setitem(sys.modules, "sklearn.cluster", None)
    with pytest.raises(InputError, match="pip install scikit-learn"):
        audit(run, (views, labels))
