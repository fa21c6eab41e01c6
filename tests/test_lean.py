import numpy as np
import pytest
from sample_data import pictures, vectors

import splitsense
from splitsense.learning.batches import batches
from splitsense.learning.inputs import is_ordered


def accuracy(run, views, labels, devices=None):
    return (run.predict(views, devices=devices)["prediction"] == labels).mean()


def test_with_a_device_silent_it_is_near_the_best_that_the_others_allow():
    run = splitsense.fit(*vectors(1500, "abc", spread=2.5), steps=300)
    views, labels = vectors(3000, "abc", spread=2.5, seed=1)
    for devices in ("abc", "ab", "c"):
        # For equal Gaussian clusters the best rule is the nearest centre to the mean view.
        best = (sum(views[name] for name in devices)[:, :3].argmax(1) == labels).mean()
        assert accuracy(run, views, labels, list(devices)) > best - 0.03


def test_devices_may_lack_most_samples():
    views, labels = vectors(400, "ab", spread=0.5)
    views["a"][:40] = np.nan
    views["b"][60:] = np.nan
    run = splitsense.fit(views, labels, steps=120)
    assert [device["samples"] for device in run.metrics["devices"].values()] == [360, 60]
    assert accuracy(run, *vectors(200, "ab", spread=0.5, seed=1), ["b"]) > 0.95


def test_a_rare_class_is_still_recognised():
    def draw(counts, seed):
        rng = np.random.default_rng(seed)
        labels = np.repeat([0, 1], counts)
        return {name: rng.normal(2.0 * labels[:, None], 1, (len(labels), 1)) for name in "ab"}, labels

    run = splitsense.fit(*draw([1960, 40], 0), steps=300)
    # The classes lie 2.83 deviations apart. The rule with fewest errors finds only 52% of the rare one.
    assert accuracy(run, *draw([0, 1000], 1)) > 0.75
    assert accuracy(run, *draw([1000, 0], 2)) > 0.9


@pytest.mark.parametrize("seed", [0, 1])
def test_a_useless_sensor_does_not_make_it_worse(seed):
    def draw(count, seed):
        views, labels = vectors(count, "a", spread=1.8, seed=seed)
        return views | {"noise": np.random.default_rng(seed).normal(size=(count, 200))}, labels

    train, (views, labels) = draw(300, seed), draw(2000, 99)
    alone = accuracy(splitsense.fit(*train, devices="a", seed=seed), {"a": views["a"]}, labels)
    assert accuracy(splitsense.fit(*train, seed=seed), views, labels) > alone - 0.02


def test_a_weak_sensor_is_not_taken_for_a_useless_one_on_few_samples():
    centres, rng = 0.6 * np.random.default_rng(1).normal(size=(3, 5, 8)), np.random.default_rng(0)
    labels = rng.integers(5, size=2300)
    views = {name: (centres[k][labels] + rng.normal(size=(2300, 8)))[:240] for k, name in enumerate("abc")}
    devices = splitsense.fit(views, labels[:240], steps=500).metrics["devices"]
    assert [device["trust"] for device in devices.values()] == [1, 1, 1]


def test_devices_may_differ_in_kind_and_shape():
    rng = np.random.default_rng(0)
    camera, labels = pictures(240, "c", side=20)
    wave = np.sin(np.arange(200) * (0.2 + 0.2 * labels[:, None]) + rng.uniform(0, 7, (240, 1)))
    views = {
        "camera": camera["c"],
        "wearable": wave[:, :, None] + rng.normal(0, 0.3, (240, 200, 3)),
        "receiver": 1e-12 * (labels + rng.normal(0, 0.1, 240)),
        "radio": np.exp(1j * (labels[:, None] + rng.normal(0, 0.2, (240, 4)))),
    }
    metrics = splitsense.fit(views, labels, steps=100, test=0.2).metrics
    assert min(metrics["alone"].values()) > 0.9


def test_it_still_sees_where_things_are():
    rng = np.random.default_rng(0)
    where = rng.uniform(4, 20, 500)
    columns = np.exp(-((np.arange(24) - where[:, None]) ** 2) / 4)[:, None]
    run = splitsense.fit({"a": columns + rng.normal(0, 0.1, (500, 20, 24))}, where, steps=300, test=0.2)
    assert run.metrics["rmse"] < 0.6


def test_probabilities_match_how_often_it_is_right():
    run = splitsense.fit(*vectors(3000, "ab", spread=2), steps=200)
    views, labels = vectors(3000, "ab", spread=2, seed=1)
    table = run.predict(views)
    assert table.filter(like="p_").max(axis=1).mean() == pytest.approx(
        (table["prediction"] == labels).mean(), abs=0.03
    )


def test_signals_are_told_from_rows_of_features():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(200, 100))
    assert is_ordered(noise.cumsum(1), rng)
    assert is_ordered(noise * (1 + 3 * (np.abs(np.arange(100) - rng.integers(0, 100, (200, 1))) < 5)), rng)
    assert not is_ordered(noise, rng)
    assert not is_ordered(noise + rng.normal(size=(3, 100))[np.arange(200) % 3], rng)


def test_batches_cover_each_epoch_and_can_be_entered_anywhere():
    stream = batches(10, None, 0, seed=3).take(0, 30)
    assert all(sorted(epoch) == list(range(10)) for epoch in stream.reshape(3, 10))
    assert batches(10, None, 0, seed=3).take(17, 6).tolist() == stream[17:23].tolist()
