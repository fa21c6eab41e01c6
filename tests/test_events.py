import numpy as np
import pandas as pd
import pytest
from sample_series import dataset_of, write_series

import splitsense
from splitsense import InputError, Series
from splitsense.data.events import Event
from splitsense.experiments.runs.alarms import Scorer
from splitsense.settings.windows import WindowSettings

CLASSES = ["background", "fall", "step"]


def scorer(events, seconds=3600, **settings):
    windows = WindowSettings(stride_s=1, tolerance_s=2, **settings)
    events = [Event("r", start * 10**6, end * 10**6, label) for start, end, label in events]
    return Scorer(["r"] * seconds, np.arange(seconds) * 10**6, events, CLASSES, windows)


def alarms(*spans, seconds=3600):
    guesses = np.zeros(seconds)
    for first, last, named in spans:
        guesses[first : last + 1] = CLASSES.index(named)
    return guesses


def test_events_are_counted_as_an_operator_would():
    judge = scorer(
        [(10, 12, "fall"), (50, 55, "fall"), (90, 92, "fall"), (120, 121, "fall"), (9000, 9001, "fall")]
    )
    guesses = alarms(
        (11, 14, "fall"), (48, 50, "fall"), (90, 92, "step"), (200, 202, "fall"), (300, 300, "fall")
    )
    table = judge.outcomes(guesses)
    assert table["outcome"].tolist() == [
        "caught",
        "caught",
        "missed",
        "false alarm",
        "missed",
        *["false alarm"] * 2,
    ]
    assert table["delay_s"].dropna().tolist() == [1, -2]
    figures = judge.figures(table)
    assert [figures[key] for key in ("caught", "missed", "false_alarms_per_hour", "median_delay_s")] == [
        2,
        2,
        3,
        -0.5,
    ]
    assert figures["classes"]["step"]["false_alarms"] == 1


def test_an_alarm_that_never_stops_is_false_again_and_again():
    judge = scorer([(10, 12, "fall")])
    assert judge.figures(judge.outcomes(np.ones(3600)))["false_alarms"] == pytest.approx(3600 / 5, abs=2)


def test_with_a_horizon_the_alarm_comes_that_much_earlier():
    judge = scorer([(10, 12, "fall")], horizon_s=3)
    assert judge.outcomes(alarms((10, 10, "fall")))["delay_s"].tolist() == [-3]


def test_the_threshold_lies_between_the_events_and_the_rest():
    chance = np.zeros(3600)
    chance[[10, 50, 500]] = 0.9, 0.82, 0.68
    estimates = np.c_[1 - chance, chance, 0 * chance]
    assert scorer([(10, 12, "fall"), (50, 55, "fall")]).best_threshold(estimates) == 0.75


@pytest.fixture
def shaken(tmp_path):
    """Six recordings of two minutes, with a burst on both devices for a fall and a bump on one for a step."""
    rng, rows = np.random.default_rng(0), []
    for name in (f"r{k}" for k in range(6)):
        starts = np.arange(6, 115, 12) + rng.uniform(-3, 3, 10).round(2)
        rows += [(name, start, round(start + 1, 2), CLASSES[1 + k % 2]) for k, start in enumerate(starts)]
        for device, rate in (("chest", 30), ("floor", 11)):
            times = np.arange(120 * rate) / rate
            fall, step = (((times[:, None] - starts[k::2]) // 1 == 0).any(1) for k in (0, 1))
            values = (
                rng.normal(0, 0.3, len(times))
                + 2 * fall * np.sin(25 * times)
                + 2 * step * (device == "floor")
            )
            write_series(tmp_path / "data" / device / f"{name}.csv", Series(times, values))
    table = pd.DataFrame(rows, columns=["id", "start", "end", "label"])
    table.to_csv(tmp_path / "events.csv", index=False)
    return tmp_path / "data", table


def test_events_in_recordings_are_caught_soon_and_with_few_false_alarms(shaken):
    run = splitsense.run(shaken[0], labels="events.csv", steps=250)
    figures = run.metrics["events"]
    assert (figures["caught"], figures["missed"]) == (10, 0) and figures["false_alarms"] <= 1
    assert 0 <= figures["median_delay_s"] <= 0.5 and figures["hours"] == pytest.approx(118 / 3600, rel=0.01)
    assert "Caught 10 of 10 test events" in (run.folder / "report.html").read_text()
    tested = pd.read_csv(run.folder / "predictions.csv")
    assert (
        (tested["prediction"] != "background") == (1 - tested["p_background"] >= figures["threshold"])
    ).all()
    both = tested.merge(splitsense.predict(run.folder, shaken[0]), on=["id", "time"])
    assert len(both) == len(tested) and (both["prediction_x"] == both["prediction_y"]).all()


def test_a_window_is_labelled_by_the_moment_it_predicts(shaken, tmp_path):
    (tmp_path / "e.csv").write_text(
        "Events\nID;Label;Start;End\nR0;fall;10,5;11,5\nr0;step;20,2;20,2\nr1;;;\n"
    )
    dataset = dataset_of(shaken[0], labels="e.csv", look_back=2, stride=0.5, horizon=1, test=0)
    found = zip(dataset.moments.recordings, dataset.moments.times / 1e6, dataset.labels.text, strict=True)
    assert [row for row in found if row[2] != "background"] == [
        *(("r0", time, "fall") for time in (10.5, 11, 11.5)),
        ("r0", 20.5, "step"),
    ]
    assert dataset.ids[0] == "r0@2000000" and dataset.moments.times[0] == 3_000_000


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("r0,5,4,fall", "line 2: an event needs"),
        ("r0,4,5,", "line 2: an event needs"),
        ("r0,1,2,fall\nr0,soon,5,fall", "line 3: an event needs"),
        ("x,4,5,fall", "no event in any of the recordings"),
        ("r0,2026-03-15 12:00:00,2026-03-15 12:00:01,fall", "no event falls in the training part"),
        ("r0,46095.4166782,46095.4167245,fall", "count of days"),
        ("r0,4,4,fall", "Give --look-back"),
    ],
)
def test_mistakes_in_the_table_are_named(shaken, tmp_path, rows, cause):
    (tmp_path / "e.csv").write_text(f"id,start,end,label\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        splitsense.check(shaken[0], labels="e.csv")


def test_times_of_day_fall_on_their_recordings_own_day_and_stray_events_are_named(tmp_path):
    for name, start_h in (("late", 23.9), ("early", 9)):
        times = 1_773_532_800 + 3600 * start_h + np.arange(1200)
        write_series(tmp_path / "d/a" / f"{name}.csv", Series(times, np.sin(times)))
    rows = "late,23:59:59,00:00:01,fall\nlate,00:05:00,00:05:01,fall\nearly,09:01:00,09:01:01,fall\n"
    (tmp_path / "e.csv").write_text(f"id,start,end,label\n{rows}early,10:00:00,10:00:01,fall\n")
    dataset = dataset_of(tmp_path / "d", labels="e.csv", look_back=4, stride=1, test=0)
    falls = dataset.moments.times[dataset.labels.values == 1] // 10**6 - 1_773_532_800
    assert sorted(falls) == [32460, 32461, 86399, 86400, 86401, 86700, 86701]
    assert [entry.kind for entry in dataset.left_out] == ["event in no window"]
