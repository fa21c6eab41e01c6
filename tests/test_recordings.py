"""Whole recordings as samples."""

import numpy as np
import pytest
import torch
from sample_series import blob, dataset_of, windows_of, write_frames, write_series

import splitsense
from splitsense import Record, Series
from splitsense.models.motion import Motion
from splitsense.models.summaries import Statistics


def rhythms(count, seed=0):
    """The wrist tells a slow beat from a fast one, and the phone a rising level from a falling one."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        fast, rising = divmod(index % 4, 2)
        seconds = rng.uniform(3, 9)
        wrist, phone = (np.sort(rng.uniform(0, seconds, round(seconds * rate))) for rate in (40, 15))
        beat = np.sin(2 * np.pi * (3 if fast else 1.5) * wrist + rng.uniform(0, 7))
        views = {"wrist": (wrist, beat), "phone": (phone, (2 * rising - 1) * (2 * phone / seconds - 1))}
        for device, (times, values) in views.items():
            series = Series(times, values + rng.normal(0, 0.3, len(times)), ["value"])
            yield Record(device, f"s{index}", series, f"c{index % 4}")


def test_recordings_of_unequal_length_and_rate_are_classified(tmp_path):
    for device, name, series, label, _ in rhythms(100):
        write_series(tmp_path / "data" / device / label / f"{name}.csv", series)
    run = splitsense.run(tmp_path / "data")
    assert run.metrics["accuracy"] >= 0.95 and max(run.metrics["alone"].values()) <= 0.8
    found = run.predict(list(rhythms(40, seed=1)))
    assert (found["prediction"] == [f"c{int(name[1:]) % 4}" for name in found["id"]]).mean() >= 0.95


def test_a_short_recording_keeps_its_rate_and_a_very_long_one_is_seen_to_its_end():
    lengths = [10] * 10 + [5, 400]
    records = [
        Record("a", f"s{k:02}", Series(np.arange(n), np.arange(n)), k % 2) for k, n in enumerate(lengths)
    ]
    dataset = dataset_of(records)
    samples = dict(zip(dataset.ids, windows_of(dataset, "a")[1][..., 0], strict=True))
    np.testing.assert_equal(samples["s10"][:6], [0, 1, 2, 3, 4, np.nan])
    assert len(samples["s11"]) < 50 and samples["s11"][[0, -1]].tolist() == [0, 399]


@pytest.mark.parametrize("table", [False, True])
def test_folders_of_frames_are_samples_in_class_folders_and_with_a_table(tmp_path, table):
    rng = np.random.default_rng(0)
    for index in range(60):
        times = np.arange(rng.integers(4, 8)) / 10
        places = rng.uniform(-0.4, 0.4) + (index % 2 - 0.5) * 2 * times
        write_frames(
            tmp_path / "d/camera" / ("" if table else f"c{index % 2}") / f"s{index}", times, blob(places)
        )
    (tmp_path / "labels.csv").write_text("id,label\n" + "".join(f"s{k},c{k % 2}\n" for k in range(60)))
    run = splitsense.run(tmp_path / "d", labels="labels.csv" if table else None, steps=60)
    assert (run.metrics["accuracy"], run.metrics["test_samples"]) == (1, 12)
    assert len(run.predict(tmp_path / "d")) == 60


def test_padding_does_not_change_a_recordings_statistics():
    values = torch.randn(3, 2, 100, generator=torch.Generator().manual_seed(0))
    values[0, :, 40:] = torch.nan
    described = Statistics((2, 100), 1).describe(values)
    assert described[0, 0].exp() == pytest.approx(40)
    np.testing.assert_allclose(described[0, 1:3], np.quantile(values[0, :, :40], 0.5, 1, method="nearest"))
    torch.testing.assert_close(Statistics((2, 100), 1).describe(values[:1]), described[:1])


def test_motion_reads_place_speed_and_distance_from_depths():
    starts, ages = np.linspace(-0.8, 0.6, 50), torch.tensor([0.2, 0.1, 0.0])
    frames = np.stack([blob(starts + 0.7 * (0.2 - age), 32) / 1000 for age in ages.tolist()], 1)
    clips = torch.stack([torch.tensor(frames).float(), ages[:, None, None].expand(frames.shape)], 1)
    motion = Motion(clips.shape[1:], pictures=False, grid=False)
    motion.fit(clips, zero=0.0)
    level, slope = motion.describe(clips)[:, :18].view(50, 2, 9).unbind(1)
    # The picture spans ±1.3 in the bar's unit and ±1 in the summary's, which then scales by the distance.
    np.testing.assert_allclose(level[:, 8], 2, rtol=0.02)
    np.testing.assert_allclose(level[:, 1], (starts + 0.07) / 1.3 * 2, atol=0.03)
    np.testing.assert_allclose(slope[:, 1], 0.7 / 1.3 * 2, atol=0.15)


def test_a_stray_stamp_does_not_flatten_a_recording():
    times = np.append(0, 1.7e9 + np.arange(999))
    records = [Record("a", f"s{k}", Series(times, np.arange(1000)), k % 2) for k in range(10)]
    assert len(np.unique(windows_of(dataset_of(records), "a")[1][0])) == 1000


@pytest.mark.parametrize("kind", ["level", "shape", "together"])
def test_a_small_cue_is_found_among_noise(tmp_path, kind):
    """One channel of six holds it: in its level, in which way a blip turns, or only with the other device."""
    rng, times, records = np.random.default_rng(0), np.arange(160) / 40, []
    for index in range(160):
        label, other, views = index % 2, rng.integers(2), rng.normal(size=(2, 160, 3))
        since = (times - rng.uniform(0.5, 3.5)) / 0.15
        views[:, :, 0] += {
            "level": [[label], [0]],
            "shape": [(2 * label - 1) * 8 * since * np.exp(-(since**2)), 0 * times],
            "together": [
                2 * np.sin(6.3 * (1 + 2 * bit) * times + rng.uniform(0, 7)) for bit in (other, label ^ other)
            ],
        }[kind]
        records += [
            Record(name, str(index), Series(times, view), label)
            for name, view in zip("ab", views, strict=True)
        ]
    assert (
        splitsense.compare(records, "lean", 1, jobs=1, test=0.4, settings={"threads": 1}).trials["accuracy"][
            0
        ]
        > 0.9
    )
