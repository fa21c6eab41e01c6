"""Echoes and their spectrograms, against theory and the direct sum."""

import direct
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from splitsense.experiments.job import make_job
from splitsense.experiments.scenes.radar_room import Stage
from splitsense.radio import echoes, noise
from splitsense.radio.spectrogram import without_strongest_component
from splitsense.settings.radar import Waveform
from splitsense.world import body, gait
from splitsense.world.radars import Targets

C = 299_792_458.0
SWEEPS = {"10MHz": {}, "4GHz": {"radar.sweep_hz": 4e9, "radar.sample_rate_hz": 20e6}}
both_sweeps = pytest.mark.parametrize("sweep", SWEEPS.values(), ids=SWEEPS)
TIMES = np.linspace(0, 0.5, 101)


def stage(settings):
    return Stage(make_job("radar-room", {"settings": settings}).experiment)


def point(sensor, range_m, towards_mps, section_m2=1.0):
    ranges = (range_m - towards_mps * (TIMES - 0.25))[:, None]
    return Targets(TIMES, ranges, echoes.amplitudes(sensor.radar, ranges, np.full_like(ranges, section_m2)))


def rng(seed=0):
    return np.random.default_rng(seed)


def decibels(values):
    return 10 * np.log10(np.mean(np.abs(values) ** 2))


@both_sweeps
@pytest.mark.parametrize("every_chirp", [False, True])
@pytest.mark.parametrize("towards_mps", [1.3, -3.1])
def test_a_point_target_shows_at_its_velocity_with_approaching_positive(sweep, every_chirp, towards_mps):
    sensor = stage(sweep | {"radar.every_chirp": every_chirp}).radars["radar_1"]
    power_db, velocity, time = sensor.spectrogram(point(sensor, 3, towards_mps), rng())
    assert sensor.pulses == (50_000 if every_chirp else 2000)
    assert power_db.shape == (400, 38)
    assert time[[0, -1]] == pytest.approx([0.025, 0.469], abs=2e-4)
    assert velocity[power_db.argmax(0)] == pytest.approx(towards_mps, abs=0.015)


@both_sweeps
@pytest.mark.parametrize("range_m", [1.5, 4.0])
def test_the_beat_frequency_is_slope_times_delay(sweep, range_m):
    sensor = stage(sweep).radars["radar_1"]
    chirp = (sensor.chirps(point(sensor, range_m, 0), rng(), noise=False) - sensor.clutter)[0]
    turn = np.angle(np.vdot(chirp[:-1], chirp[1:])) % (2 * np.pi)
    expected = sweep.get("radar.sweep_hz", 10e6) / 10e-6 * 2 * range_m / C
    assert turn / (2 * np.pi) * sensor.radar.sample_rate_hz == pytest.approx(expected, rel=1e-4)


@both_sweeps
def test_power_follows_the_radar_equation(sweep):
    sensor = stage(sweep).radars["radar_1"]
    wavelength = C / (60e9 + sweep.get("radar.sweep_hz", 10e6) / 2)
    for range_m in (2, 4):
        power_db, _, time = sensor.spectrogram(point(sensor, range_m, 1.0, 0.5), rng())
        watts = 1 * 10**5 * wavelength**2 * 0.5 / ((4 * np.pi) ** 3 * (range_m - (time - 0.25)) ** 4)
        assert power_db.max(0) == pytest.approx(10 * np.log10(watts), abs=0.4)


def test_receiver_noise_is_white_gaussian_at_ktbf():
    sensor = stage({}).radars["radar_1"]
    sensor.clutter *= 0
    values = sensor.chirps(point(sensor, 3, 0, 0.0), rng())
    power = 1.380649e-23 * 290 * 10e6 * 10
    assert decibels(values) == pytest.approx(10 * np.log10(power), abs=0.05)
    for part in (values.real, values.imag):
        assert stats.kstest(part.ravel() / np.sqrt(power / 2), "norm").pvalue > 0.001
    flat = values.ravel() / np.sqrt(power)
    assert max(abs(np.mean(flat[1:] * flat[:-1].conj())), abs(np.mean(flat**2))) < 0.01


@pytest.mark.parametrize("bits", [0, 2**64 - 1])
def test_no_noise_exceeds_its_stated_bound(bits):
    class Extreme:
        bit_generator = property(lambda self: self)

        def random_raw(self, count):
            return np.full(count, bits, np.uint64)

    assert np.abs(noise.gaussian(Extreme(), (8,))).max() < noise.LARGEST_NOISE


@both_sweeps
def test_the_fast_echo_of_a_walker_is_the_direct_sum(sweep):
    room = stage(sweep)
    for name, targets in room.watch("adult-walking", 1)[1].items():
        sensor = room.radars[name]
        expected = direct.echo(sensor.radar, *sensor.at_pulses(targets))
        fast = np.matmul(*echoes.echo_factors(sensor.radar, *sensor.at_pulses(targets)))
        assert np.abs(fast - expected).max() < 1e-5 * np.abs(expected).max()


@given(st.floats(5, 9.8), st.floats(0, 5), st.integers(0, 100))
def test_the_fast_echo_is_the_direct_sum_for_any_sweep_and_spread(exponent, spread_m, seed):
    radar = Waveform(sweep_hz=10**exponent, chirp_s=40e-6)
    ranges, strengths = 1 + spread_m * rng(seed).random((5, 20)), rng(seed).random((5, 20))
    expected = direct.echo(radar, ranges, strengths)
    assert (
        np.abs(np.matmul(*echoes.echo_factors(radar, ranges, strengths)) - expected).max()
        < 1e-5 * np.abs(expected).max()
    )
    still = echoes.static_echo(radar, ranges[:, 0], strengths[:, 0])
    assert still == pytest.approx(expected[0], abs=1e-5)


@both_sweeps
@pytest.mark.parametrize("declutter", ["mean", "svd"])
def test_the_spectrogram_is_the_same_whatever_bits_the_chirps_carry(sweep, declutter, monkeypatch):
    room = stage(sweep | {"spectrogram.declutter": declutter})
    sensor, targets = room.radars["radar_1"], room.watch("adult-walking", 1)[1]["radar_1"]

    def power(seed):
        return sensor.receiver.spectrogram(sensor.chirps(targets, rng(seed), noise=False)[None]).power_db

    first, shown = power(0), power(0) > power(0).max() - 40
    assert np.abs(power(1) - first)[shown].max() < 0.05
    monkeypatch.setattr(echoes, "remove_modulation", lambda chirps, symbols: chirps)
    assert np.abs(power(1) - first)[shown].max() > 10


@both_sweeps
def test_the_default_filter_removes_the_room_and_keeps_the_walker(sweep):
    room = stage(sweep)
    for number in range(1, 5):
        for name, targets in room.watch("adult-walking", number)[1].items():
            sensor = room.radars[name]
            chirps = sensor.chirps(targets, rng(), noise=False)
            kept = np.linalg.norm(sensor.receiver.slow_time(chirps[None].copy()), axis=0)
            assert decibels(kept) == pytest.approx(decibels(chirps - sensor.clutter), abs=1)
    empty = sensor.chirps(point(sensor, 3, 0, 0.0), rng())
    assert (
        decibels(np.linalg.norm(sensor.receiver.slow_time(empty[None].copy()), axis=0)) < decibels(empty) - 40
    )


def test_the_published_filter_is_a_full_svd_and_costs_the_walker_dearly():
    room = stage({})
    sensor = room.radars["radar_1"]
    chirps = sensor.chirps(room.watch("adult-walking", 1)[1]["radar_1"], rng())
    expected = direct.declutter(chirps.astype(complex))
    assert np.abs(without_strongest_component(chirps) - expected).max() < 0.01 * np.abs(expected).max()
    assert decibels(expected / 100) < decibels(chirps - sensor.clutter) - 15


def test_the_transform_is_scipys():
    receiver = stage({"spectrogram.declutter": "none"}).radars["radar_1"].receiver
    series = rng().normal(size=(2000, 2)) @ [1, 1j]
    frequencies, _, expected = signal.spectrogram(
        series,
        4000,
        np.kaiser(200, 6),
        200,
        152,
        400,
        detrend=False,
        return_onesided=False,
        scaling="spectrum",
    )
    power_db, velocity, _ = receiver.spectrogram(series.astype(np.complex64)[None, :, None])
    rows = np.rint(-2 * velocity / receiver.wavelength_m / frequencies[1]).astype(int)
    assert 10 ** (power_db / 10) == pytest.approx(expected[rows], abs=1e-5)


@both_sweeps
@pytest.mark.parametrize("heading_deg", [180, 0, 120])
def test_the_torso_line_sits_at_the_walkers_radial_speed(sweep, heading_deg):
    walk = gait.Gait(1.75, 0.875)
    sensor = stage(sweep | {"scene.duration_s": walk.cycle_s}).radars["radar_1"]
    times = np.linspace(0, walk.cycle_s, 280)
    poses = body.turned(walk.poses(times, 0.3), np.radians(heading_deg)) + np.array([3, 0, 0])
    power_db, velocity, _ = sensor.spectrogram(sensor.targets(times, body.ellipsoids(poses, 1.75)), rng())
    ranges = np.linalg.norm(poses[[0, -1], body.Joint.PELVIS, :2], axis=1)
    assert np.median(velocity[power_db.argmax(0)]) == pytest.approx(
        (ranges[0] - ranges[1]) / walk.cycle_s, abs=0.1
    )
