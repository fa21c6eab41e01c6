"""The figures of Table II in arXiv:2201.08512, and what follows from its layers by arithmetic."""

import numpy as np
import pytest

import splitsense

RATE_BPS = 200_000


def metrics_of(recipe, **options):
    rng = np.random.default_rng(0)
    views = {f"radar_{k}": rng.integers(0, 256, (40, 42, 42, 3), dtype=np.uint8) for k in (1, 2, 3)}
    settings = {"split.validation": 0}
    return splitsense.fit(
        views, np.arange(40) % 5, recipe=recipe, steps=2, settings=settings, **options
    ).metrics


@pytest.mark.parametrize(
    ("recipe", "device", "coordinator"),
    [("vfl-a-ewa", 2_872, 101_765), ("vfl-b-ewa", 104_332, 305), ("h-feel", 104_637, 0)],
)
def test_parameter_counts(recipe, device, coordinator):
    # The table prints 104,322 for split B, but its own total less its own head is 104,637 - 305 = 104,332.
    metrics = metrics_of(recipe)
    assert metrics["devices"]["radar_1"]["parameters"] == device
    assert metrics["coordinator"]["parameters"] == coordinator


def test_h_feel_takes_33_48_seconds_a_step():
    metrics = metrics_of("h-feel", coordinator="radar_3")
    device = metrics["devices"]["radar_1"]
    weight_bits = 32 * (device["uplink_bits_per_sample"] + device["downlink_bits_per_sample"])
    assert round(weight_bits / RATE_BPS, 2) == 33.48
    headers = metrics["airtime_seconds"] / 2 - weight_bits / RATE_BPS
    assert 0 < headers < 0.005


@pytest.mark.parametrize(
    ("recipe", "coordinator", "values", "transfers"),
    [
        ("vfl-a-ewa", "radar_3", 784, 2),
        ("vfl-b-ewa", "radar_3", 60, 2),
        ("vfl-a-cat", "radar_3", 784, 3),
        ("vfl-b-cat", None, 60, 4),
    ],
)
def test_averaging_broadcasts_one_gradient_and_concatenation_sends_one_each(
    recipe, coordinator, values, transfers
):
    metrics = metrics_of(recipe, coordinator=coordinator)
    assert metrics["airtime_seconds"] / 2 == pytest.approx(transfers * values * 32 * 32 / RATE_BPS, abs=0.005)
    device = metrics["devices"]["radar_1"]
    assert device["uplink_bits_per_sample"] == device["downlink_bits_per_sample"] == 32 * values


def test_operations_are_the_layers_multiply_accumulates():
    metrics = metrics_of("vfl-a-ewa")
    first, second = 38 * 38 * 6 * 3 * 25, 15 * 15 * 16 * 6 * 25
    dense = 784 * 120 + 120 * 60 + 60 * 5
    device = metrics["devices"]["radar_1"]
    assert device["operations_per_sample"] == first + second
    assert metrics["coordinator"]["operations_per_sample"] == dense
    # Backwards, each layer works twice, but the first needs no gradient for its input.
    assert device["training_operations"] == 64 * (2 * first + 3 * second)
    assert metrics["coordinator"]["training_operations"] == 64 * 3 * dense


def test_centralized_uploads_each_raw_view_once():
    metrics = metrics_of("centralized")
    assert (
        metrics["devices"]["radar_1"]["parameters"]
        == metrics["devices"]["radar_1"]["downlink_bits_per_sample"]
        == 0
    )
    assert metrics["coordinator"]["parameters"] == 104_637 + 6 * 6 * 25
    assert metrics["airtime_seconds"] == pytest.approx(40 * 42 * 42 * 3 * 8 / RATE_BPS, rel=0.01)


def test_on_device_trains_the_whole_network_and_sends_nothing():
    metrics = metrics_of("ed-2")
    assert list(metrics["devices"]) == ["radar_2"]
    assert metrics["devices"]["radar_2"]["parameters"] + metrics["coordinator"]["parameters"] == 104_637
    assert metrics["airtime_seconds"] == 0
