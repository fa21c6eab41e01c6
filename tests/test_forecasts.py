import numpy as np
import pandas as pd
import pytest
from sample_data import weights
from sample_series import FORECAST, as_records, blob, follower, wave, write_frames, write_recordings

import splitsense
from splitsense import Series


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    root = tmp_path_factory.mktemp("followed")
    folder = write_recordings(root / "data", follower(400))
    return folder, splitsense.run(folder, out=root / "run", **FORECAST)


def trained(views, tmp_path, **options):
    """Without the report, which takes longer than training."""
    table = splitsense.compare(
        as_records(views),
        "lean",
        1,
        jobs=1,
        out=tmp_path / "c",
        settings={"threads": 1},
        **FORECAST | options,
    ).trials
    return table.iloc[0]


def test_another_device_tells_what_the_series_itself_cannot(followed):
    figures = followed[1].metrics
    assert figures["rmse"] < 0.25 * figures["baseline"]
    assert figures["without"]["a"] > 0.7 * figures["baseline"]
    assert figures["alone"]["a"] < 0.7 * figures["baseline"]
    bits = {
        name: (d["uplink_bits_per_sample"], d["downlink_bits_per_sample"])
        for name, d in figures["devices"].items()
    }
    assert bits == {"a": (32, pytest.approx(32 + 16 / 192)), "b": (0, 0)}


def test_the_figures_are_those_of_the_table(followed):
    folder, run = followed
    table, figures = pd.read_csv(run.folder / "predictions.csv"), run.metrics
    series = pd.read_csv(folder / "b/r.csv").set_index("time")["value"]
    truth, last = (series[(table["time"] - back).round(6)].to_numpy() for back in (0, 0.5))
    assert list(table) == ["id", "time", "prediction", "lower", "upper"] and set(table["id"]) == {"r"}
    assert figures["rmse"] == pytest.approx(np.sqrt(np.mean((table["prediction"] - truth) ** 2)))
    assert figures["last_value_baseline"] == pytest.approx(np.sqrt(np.mean((last - truth) ** 2)))
    assert figures["baseline"] == pytest.approx(truth.std(), rel=0.02)
    assert figures["interval"]["coverage"] == ((table["lower"] <= truth) & (truth <= table["upper"])).mean()
    assert 0.84 < figures["interval"]["coverage"] < 0.96
    page = (run.folder / "report.html").read_text()
    assert "repeating the last value" in page and "always guessing the mean" in page and 'id="energy"' in page


def test_predict_repeats_the_test_and_goes_on_past_the_end(followed):
    folder, run = followed
    tested, found = pd.read_csv(run.folder / "predictions.csv"), splitsense.predict(run.folder, folder)
    assert found["time"].iloc[[0, -1]].tolist() == [1.5, 400.4]
    both = tested.merge(found, on=["id", "time"])
    assert len(both) == len(tested)
    np.testing.assert_allclose(both["prediction_x"], both["prediction_y"], atol=1e-3)


def test_predict_does_without_the_forecast_device(followed):
    found = followed[1].predict(as_records({"a": follower(30)["a"]._replace(columns=["value"])}))
    assert np.sqrt(np.mean((found["prediction"] - 50 - 3 * wave(found["time"] - 0.5)) ** 2)) < 0.7 * 3


@pytest.mark.parametrize("recipe", ["lean", "hetslagg"])
def test_nothing_after_a_windows_end_changes_its_prediction(tmp_path, recipe):
    rng = np.random.default_rng(0)
    times = (np.arange(360) + rng.uniform(-0.3, 0.3, 360)) / 12
    power = follower(30)["b"]
    power.values[rng.random(300) < 0.05] = np.nan
    views = {"camera": Series(times, blob(np.tanh(wave(times)))), "b": power}
    small = {"model.width": 4, "link.kind": "mmwave"}
    run = splitsense.run(
        as_records(views), recipe=recipe, steps=20, settings=small, **FORECAST | {"look_back": 0.3}
    )
    before = run.predict(as_records(views)).set_index("time")

    def changed(series, cut):
        later = (series.times > cut).reshape(-1, *[1] * (series.values.ndim - 1))
        return Series(
            series.times + 0.03 * later.ravel(), np.where(later, series.values[::-1], series.values)
        )

    for cut in (10, 17.3):
        shortened = {
            name: Series(s.times[s.times <= cut], s.values[s.times <= cut]) for name, s in views.items()
        }
        for altered in (shortened, {name: changed(series, cut) for name, series in views.items()}):
            after = run.predict(as_records(altered)).set_index("time")
            pd.testing.assert_frame_equal(after.loc[: cut + 0.5], before.loc[: cut + 0.5], atol=1e-4, rtol=0)
        assert abs(after["prediction"].iloc[-40:].to_numpy() - before["prediction"].iloc[-40:]).max() > 0.01


def test_white_noise_cannot_be_forecast(tmp_path):
    rng, times = np.random.default_rng(1), np.arange(3000) / 10
    figures = trained({name: Series(times, rng.normal(size=3000)) for name in "ab"}, tmp_path)
    assert 0.99 < figures["rmse"] / figures["baseline"] < 1.02
    assert figures["last_value_baseline"] == pytest.approx(np.sqrt(2), rel=0.1)
    assert figures["interval.mean_width"] == pytest.approx(2 * 1.645, rel=0.2)


def test_a_series_that_wanders_out_of_its_training_range_is_followed(tmp_path):
    rng, times = np.random.default_rng(2), np.arange(3000) / 10
    figures = trained({"b": Series(times, 1e6 + np.cumsum(rng.normal(0.1, 1, 3000)))}, tmp_path)
    assert figures["rmse"] < 1.05 * np.sqrt(5) < figures["baseline"] / 20


def test_a_rhythm_is_continued_to_its_noise(tmp_path):
    rng, times = np.random.default_rng(3), np.arange(3000) / 10
    figures = trained(
        {"b": Series(times, np.sin(2.2 * times) + rng.normal(0, 0.05, 3000))}, tmp_path, look_back=3
    )
    assert figures["rmse"] < 0.065


def test_rare_spikes_count_in_the_forecast_as_in_a_mean():
    rng, times = np.random.default_rng(4), np.arange(3000) / 10
    cause = rng.random(3005).round()
    spikes = 10.0 * (rng.random(3000) < 0.2 * cause[:-5])
    records = as_records({"a": Series(times, cause[5:]), "b": Series(times, spikes)})
    found = splitsense.run(records, **FORECAST | {"look_back": 0.1}).predict(records)
    caused = cause[(10 * found["time"]).round().astype(int)] == 1
    assert found["prediction"][caused].mean() == pytest.approx(2, abs=0.4)
    assert found["prediction"][~caused].mean() == pytest.approx(0, abs=0.4)


def test_a_camera_that_sees_the_cause_first_forecasts_it(tmp_path):
    frames_s, slow = np.arange(1800) / 15, np.arange(1200) / 10
    write_frames(tmp_path / "d/camera/r", frames_s, blob(np.tanh(wave(frames_s) / 2)))
    write_recordings(tmp_path / "d", {"b": Series(slow, wave(slow - 0.5))})
    figures = splitsense.run(tmp_path / "d", **FORECAST | {"look_back": 0.2}).metrics
    assert figures["rmse"] < 0.35 * figures["without"]["camera"]


def test_an_interrupted_forecast_resumes_to_the_same_result(tmp_path):
    def fail(state):
        if state.step == 25 and failing:
            raise KeyboardInterrupt

    records, options = as_records(follower(40)), FORECAST | {"steps": 40, "callback": fail, "link": "mmwave"}
    options["settings"] = {"link.faded": "a"}
    failing = True
    with pytest.raises(KeyboardInterrupt):
        splitsense.run(records, out="resumed", **options)
    failing = False
    resumed, whole = (splitsense.run(records, out=out, **options) for out in ("resumed", "whole"))
    assert weights(resumed) == weights(whole)
    assert resumed.metrics["airtime_seconds"] == pytest.approx(whole.metrics["airtime_seconds"], rel=1e-6)


def test_a_forecast_continues_on_new_recordings(followed, tmp_path):
    folder = write_recordings(tmp_path / "new", follower(60, seed=5), "other")
    figures = splitsense.run(folder, start_from=followed[1], steps=10).metrics
    assert figures["task"] == "forecast" and figures["rmse"] < 0.3 * figures["baseline"]


def test_the_command_line_forecasts(followed, command):
    words = ("--forecast", "b:value", "--look-back", 1, "--horizon", 0.5, "--stride", 0.5, "--steps", 20)
    done = command("run", followed[0], *words, "--out", "run")
    assert done.returncode == 0 and "Repeating the last value" in done.stdout
    assert np.diff(pd.read_csv("run/predictions.csv")["time"]).round(6).max() == 0.5


def test_a_continued_run_keeps_the_clocks_and_tests_only_on_what_is_new(tmp_path):
    folder, clocks = write_recordings(tmp_path / "d", follower(100)), {"clocks.a.offset_s": 0.04}
    first = splitsense.run(folder, steps=2, test=0.1, settings=clocks, **FORECAST)
    findings = splitsense.check(folder, start_from=first, test=0.5)
    assert findings.experiment.clocks["a"].offset_s == 0.04
    assert 0 <= findings.sizes["test"] - first.metrics["test_samples"] <= 15
