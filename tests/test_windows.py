"""Windows are cut by time. Here a reading's value is its own time, so each shows where it came from."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_series import FORECAST, as_records, blob, dataset_of, windows_of, write_frames, write_recordings

import splitsense
from splitsense import InputError, Record, Series
from splitsense.learning import inputs


def clock(rate, seconds=60, start=0.0):
    times = start + np.arange(round(rate * seconds)) / rate
    return Series(times, times)


def without(series, first, last):
    kept = (series.times < first) | (series.times > last)
    return Series(series.times[kept], series.values[kept])


def ends(dataset, horizon=0.5):
    return dataset.moments.times / 1e6 - horizon


def test_a_window_includes_both_ends_at_each_devices_own_rate():
    dataset = dataset_of(as_records({"a": clock(30), "b": clock(10)}), **FORECAST | {"look_back": 0.1})
    for device, ages in (("a", [0.1, 2 / 30, 1 / 30, 0]), ("b", [0.1, 0])):
        rows, windows = windows_of(dataset, device)
        assert len(rows) == len(dataset.ids)
        np.testing.assert_allclose(windows[..., 0], ends(dataset)[:, None] - ages, atol=1e-9)
    np.testing.assert_allclose(dataset.labels.values, ends(dataset) + 0.5)
    np.testing.assert_allclose(dataset.moments.last, ends(dataset))
    assert ends(dataset)[0] == pytest.approx(0.1)


@given(st.floats(0.7, 60), st.floats(0, 0.45), st.floats(0, 0.15), st.floats(0, 2), st.integers(0, 99))
def test_any_rate_jitter_and_loss_give_only_recent_past_readings(rate, jitter, loss, look_back, seed):
    rng = np.random.default_rng(seed)
    times = (np.arange(round(40 * rate)) + rng.uniform(-jitter, jitter, round(40 * rate))) / rate
    times = times[rng.random(len(times)) >= loss].round(6)
    dataset = dataset_of(
        as_records({"a": Series(times, times), "b": clock(10, 40)}), **FORECAST | {"look_back": look_back}
    )
    rows, windows = windows_of(dataset, "a")
    store = dataset.samples.stores["a"]
    ages = ends(dataset)[rows, None] - windows[..., 0]
    assert len(rows) > len(dataset.ids) / 2
    assert ages.min() >= -1e-9 and ages.max() <= store.reach / 1e6 + 1e-9
    assert (np.diff(ages) <= 0).all()
    # The newest reading is the last one at or before the end.
    assert windows[:, -1, 0].tolist() == times[times.searchsorted(ends(dataset)[rows] + 1e-9) - 1].tolist()


def test_no_window_spans_a_gap_of_the_forecast_device():
    dataset = dataset_of(as_records({"a": clock(30), "b": without(clock(10), 20.05, 22.95)}), **FORECAST)
    found = ends(dataset).round(6)
    assert found[found < 22].max() == 19.5 and found[found > 22].min() == 24


def test_a_gap_of_another_device_makes_only_that_one_silent():
    dataset = dataset_of(as_records({"a": without(clock(30), 20.01, 22.99), "b": clock(10)}), **FORECAST)
    silent = np.delete(ends(dataset), windows_of(dataset, "a")[0]).round(6)
    assert (silent.min(), silent.max(), len(silent)) == (20.2, 23.9, 38)


def test_a_missing_value_is_no_gap_and_is_filled_from_its_own_window():
    views = {"b": clock(10)}
    views["b"] = Series(
        views["b"].times, np.where(abs(views["b"].times - 20.1) < 0.15, np.nan, views["b"].times)
    )
    dataset = dataset_of(as_records(views), **FORECAST)
    windows = dict(zip(ends(dataset).round(6), windows_of(dataset, "b")[1][..., 0], strict=True))
    assert not {19.5, 19.6, 19.7} & windows.keys()
    assert windows[20.3][-5:].tolist() == [19.9, 19.9, 19.9, 19.9, 20.3]
    assert windows[21.1][:3].tolist() == [20.3, 20.3, 20.3]
    assert dataset.moments.last[ends(dataset).round(6) == 20.2] == 19.9


@pytest.mark.parametrize("recordings", [1, 3])
def test_the_parts_share_no_reading(recordings):
    records = [
        Record(device, f"r{k}", Series(series.times, series.values + 1000 * k))
        for k in range(recordings)
        for device, series in {"a": clock(7, 200), "b": clock(10, 200), "slow": clock(0.5, 200)}.items()
    ]
    dataset = dataset_of(records, **FORECAST)
    seen = {part: set(dataset.labels.values[dataset.rows(part)]) for part in dataset.sizes}
    seen["train"] |= set(dataset.moments.others[np.isfinite(dataset.moments.others)])
    for device in ("a", "b", "slow"):
        for row, window in zip(*windows_of(dataset, device), strict=True):
            assert np.ptp(window) < 1.1
            seen[dataset.parts[row]] |= set(window.ravel())
    for k in range(recordings):
        train, validation, test = ([v for v in values if v // 1000 == k] for values in seen.values())
        assert max(train) < min(validation) and max(validation) < min(test)


def test_many_recordings_are_held_out_whole(tmp_path):
    records = [Record("b", f"r{k}", clock(10, 10)) for k in range(20)]
    dataset = dataset_of(records, **FORECAST)
    members = [{dataset.moments.recordings[row] for row in dataset.rows(part)} for part in dataset.sizes]
    assert list(map(len, members)) == [14, 2, 4] and len(set.union(*members)) == 20
    (tmp_path / "ids.txt").write_text("r3\n")
    dataset = dataset_of(records, test_ids="ids.txt", **FORECAST)
    assert {dataset.moments.recordings[row] for row in dataset.rows("test")} == {"r3"}


def test_the_stride_picks_readings_of_the_forecast_device():
    dataset = dataset_of(as_records({"b": clock(10)}), **FORECAST, stride=0.3, test=0)
    np.testing.assert_allclose(ends(dataset)[:4], [1, 1.3, 1.6, 1.9])


def test_a_clock_that_is_ahead_or_counts_otherwise_is_set_right_or_refused(tmp_path):
    true, ticks = clock(20), np.arange(1200)
    for name, times, fix, cause in (
        ("ahead", true.times + 3600, {"clocks.a.offset_s": 3600}, "shares no time"),
        ("milliseconds", 50 * ticks, {"clocks.a.unit_s": 0.001}, "do not look like seconds"),
        ("numbers", ticks, {"clocks.a.unit_s": 0.05}, "do not look like seconds"),
    ):
        folder = write_recordings(tmp_path / name, {"a": Series(times, true.values), "b": clock(10)})
        with pytest.raises(InputError, match=cause):
            splitsense.check(folder, **FORECAST)
        dataset = dataset_of(folder, settings=fix, **FORECAST)
        np.testing.assert_allclose(windows_of(dataset, "a")[1][:, -1, 0], ends(dataset))


def test_windows_take_no_more_memory_than_their_recording():
    records = as_records({"b": clock(100, 200)})
    tracemalloc.start()
    dataset = dataset_of(records, forecast="b", look_back=50, horizon=1, stride=0.01, test=0)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(dataset.ids) * 5001 * 4 > 200e6 and most < 30e6


def test_frames_keep_their_depth_holes_and_ages_and_a_damaged_one_is_dropped(tmp_path):
    times = np.arange(120) / 12
    frames = blob(np.zeros(120)) + np.arange(120, dtype=np.uint16)[:, None, None]
    frames[:, 0, 1] = 0
    write_frames(tmp_path / "d/a/r", times, frames)
    (tmp_path / "d/a/r/5.000000.png").write_bytes(b"")
    write_recordings(tmp_path / "d", {"b": clock(10, 10)})
    dataset = dataset_of(tmp_path / "d", **FORECAST | {"look_back": 0.2})
    rows, clips = windows_of(dataset, "a")
    assert clips.shape[1:] == (3, 16, 16, 2) and np.isnan(clips[:, :, 0, 1, 0]).all()
    shown = (clips[:, :, 0, 0, 0] - 3000).astype(int)
    np.testing.assert_allclose(clips[:, :, 0, 0, 1], ends(dataset)[rows, None] - times[shown], atol=1e-5)
    assert 60 not in shown and len(rows) == len(dataset.ids)
    assert [entry.kind for entry in dataset.left_out] == ["unreadable"]


def test_a_pattern_names_folders_of_frames(tmp_path):
    write_frames(tmp_path / "d/r/a", np.arange(50) / 10, blob(np.zeros(50)))
    write_recordings(tmp_path / "x", {"b": clock(10, 5)})
    (tmp_path / "x/b/r.csv").rename(tmp_path / "d/r/b.csv")
    findings = splitsense.check(
        tmp_path / "d", pattern="{id}/{device}/{time}.png", **FORECAST | {"look_back": 0.1}
    )
    assert findings.devices["a"].samples == findings.devices["b"].samples == sum(findings.sizes.values())


def test_columns_are_matched_by_name_and_one_is_chosen_to_forecast():
    times = clock(10).times
    records = [
        Record("b", "r1", Series(times, np.c_[times, -times], ["up", "down"])),
        Record("b", "r2", Series(times, np.c_[-times, times], ["Down", "Up"])),
    ]
    dataset = dataset_of(records, **FORECAST | {"forecast": "b:UP"})
    np.testing.assert_allclose(dataset.labels.values, ends(dataset) + 0.5)
    with pytest.raises(InputError, match="name one of its columns"):
        dataset_of(records, **FORECAST)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"forecast": "c"}, "windows.forecast: 'c' is not one"),
        ({"forecast": "b:power"}, "no such column"),
        ({"horizon": None}, "needs --horizon"),
        ({"horizon": 0.01}, "a reading only every 0.1 s"),
        ({"horizon": 100}, "No window has a reading"),
        ({"look_back": 100}, "No window fits"),
        ({"look_back": 40}, "too few"),
        ({"stride": 0}, "windows.stride_s"),
        ({"coordinator": "a"}, "so it coordinates"),
        ({"recipe": "h-feel"}, "cannot forecast"),
        ({"forecast": None}, "Windows are cut for"),
        ({"settings": {"clocks.z.offset_s": 1}}, "no such device"),
    ],
)
def test_mistakes_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        splitsense.check(as_records({"a": clock(20), "b": clock(10)}), **FORECAST | changes)


def test_a_column_of_remarks_that_is_mostly_empty_is_no_channel(tmp_path):
    (tmp_path / "d/b").mkdir(parents=True)
    for name, note in (("r1", ""), ("r2", ""), ("r3", "door opens")):
        rows = "".join(f"{k / 10},{k},{note * (k == 7)}\n" for k in range(200))
        (tmp_path / f"d/b/{name}.csv").write_text("time,v,note\n" + rows)
    dataset = dataset_of(tmp_path / "d", **FORECAST)
    assert dataset.samples.stores["b"].form.timing.columns == ("v",) and not dataset.left_out


def test_constant_and_distant_channels_are_scaled_to_usable_values():
    noise = np.random.default_rng(0).normal(size=(50, 20))
    samples = np.stack([0 * noise + 52.520008, 52.52 + 1e-6 * noise, np.nan * noise], -1)
    scaled = inputs.scale(samples.copy(), inputs.fit_timed_scaling(samples))
    assert abs(scaled[:, 0]).max() < 1e-6
    np.testing.assert_allclose(scaled[:, 1], (noise - noise.mean()) / noise.std(), atol=1e-4)
