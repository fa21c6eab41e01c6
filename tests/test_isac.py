"""The channel, the modem and the link on the chirps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_data import vectors, weights
from scipy import special, stats

import splitsense
from splitsense import InputError
from splitsense.experiments.job import make_job
from splitsense.experiments.runs.placing import isac_link
from splitsense.links.packets import Inbox, to_packets
from splitsense.protocol.link import Frame
from splitsense.radio import channel, modem
from splitsense.settings.radar import Waveform

BOUNDS = (0, -1.5, 0), (4.5, 1.5, 3)
NAMES = ["radar_1", "radar_2", "radar_3"]


def rng(seed=0):
    return np.random.default_rng(seed)


def link(endpoints=None, **settings):
    """The paper's room, with all three radars sending to a coordinator under the ceiling."""
    values = {f"link.{key}": value for key, value in settings.items()} | {"coordinator": None}
    experiment = make_job("radar-room", {"settings": values}).experiment
    return isac_link(experiment, endpoints or dict.fromkeys(NAMES), experiment.link)


def send(level, paths, packets):
    if level == "waveform":
        return modem.send_waveforms(paths, packets, rng(1))
    return [
        modem.send_symbols(path, sent, rng(k))
        for k, (path, sent) in enumerate(zip(paths, packets, strict=True))
    ]


def error_rate(sent, decoded):
    return np.unpackbits(sent ^ decoded).mean()


def qpsk_error_rate(snr_db):
    """Q(√(Es/N0)), averaged over the phase error that 16 chirps of preamble leave."""
    root = 10 ** (snr_db / 20)
    phases = np.angle(root + rng().normal(size=(100_000, 2)) @ [1, 1j] / np.sqrt(2 * 16))
    return np.mean(special.erfc(root * np.cos(np.pi / 4 + phases)) / 2)


@pytest.mark.parametrize("level", ["symbols", "waveform"])
@pytest.mark.parametrize("snr_db", [0, 4, 8])
def test_the_bit_error_rate_follows_the_qpsk_curve_with_all_devices_sending(level, snr_db):
    # Es/N0 = P T / N0, with 10 µs chirps; the devices on either side are 20 dB stronger and 1 dB weaker.
    levels, paths = (snr_db + 20, snr_db, snr_db - 1), []
    for k, own_db in enumerate(levels):
        ray = channel.Rays(np.zeros(1), np.exp([1j * k]), np.zeros(1))
        paths.append(modem.Path(ray, Waveform(carrier_hz=60e9 + 10e6 * k), own_db + 50 - 164, -164))
    packets = list(rng().integers(256, size=(3, 400, 32), dtype=np.uint8))
    rates = [error_rate(*pair) for pair in zip(packets, send(level, paths, packets), strict=True)]
    assert rates[0] == 0
    assert rates[1:] == pytest.approx([qpsk_error_rate(own_db) for own_db in levels[1:]], rel=0.12)
    ideal, a_decibel_worse = (stats.norm.sf(10 ** (db / 20)) for db in (snr_db, snr_db - 1))
    assert 0.95 * ideal < rates[1] < a_decibel_worse


def test_in_the_rooms_channel_waveforms_and_symbols_make_as_many_errors():
    paths = list(link(power_dbm=-34).uplinks.values())
    packets = list(rng().integers(256, size=(3, 800, 8), dtype=np.uint8))
    rates = {
        level: [error_rate(*pair) for pair in zip(packets, send(level, paths, packets), strict=True)]
        for level in ("symbols", "waveform")
    }
    assert min(rates["symbols"]) > 0.003
    assert rates["waveform"] == pytest.approx(rates["symbols"], rel=0.2)


def test_symbols_are_gray_coded_at_odd_multiples_of_45_degrees():
    symbols = modem.modulate(np.array([0b00_10_11_01], np.uint8))
    assert np.angle(symbols, deg=True) == pytest.approx([45, 135, -135, -45])
    assert np.abs(symbols) == pytest.approx(1)


def test_the_channel_has_the_rooms_paths_and_the_standards_statistics():
    start, end = (1, 0, 1), (3, 0, 1)
    paths = sorted(channel.reflected_paths(start, end, BOUNDS))
    assert [length for order, length in paths if order == 1] == pytest.approx(
        [8**0.5, 13**0.5, 13**0.5, 4, 20**0.5, 5]
    )
    assert [order for order, _ in paths].count(2) == 18
    draws = [channel.trace(start, end, BOUNDS, 0.005, rng(seed)) for seed in range(200)]
    assert 20 * np.log10(abs(draws[0].steady[0])) == pytest.approx(-20 * np.log10(4 * np.pi * 2 / 0.005))
    orders, lengths = np.array(list(channel.reflected_paths(start, end, BOUNDS))).T
    mains = np.abs([rays.steady[1::15] for rays in draws])
    loss_db = 20 * np.log10(mains * 4 * np.pi * lengths / 0.005)
    assert [np.median(loss_db[:, orders == order]) for order in (1, 2)] == pytest.approx([-10, -16], abs=0.4)
    assert loss_db.max() == pytest.approx(-2)
    # The k-th ray's mean power is (λγ / (1 + λγ))^k below the K-factor.
    expected = sum(
        10 ** (-k_db / 10) * (rate * decay / (1 + rate * decay)) ** k
        for rays, k_db, decay, rate in ((6, 10, 3.7, 0.37), (8, 14.2, 4.5, 0.31))
        for k in range(1, rays + 1)
    )
    weak = np.array([(rays.fading[1:] ** 2).reshape(-1, 15).sum(1) for rays in draws])
    assert np.mean(weak / mains**2) == pytest.approx(expected, rel=0.03)


@given(st.binary(max_size=3000), st.integers(8, 600), st.integers(0, 10**6))
def test_packets_come_back_whole_in_any_order_and_a_flipped_bit_is_noticed(message, size, seed):
    packets = to_packets(message, size)
    damaged, bit = packets.copy(), seed % (8 * packets.size)
    damaged.reshape(-1)[bit // 8] ^= 1 << bit % 8
    inbox = Inbox(*packets.shape)
    inbox.take(rng(seed).permutation(damaged))
    assert np.flatnonzero(inbox.missing).tolist() == [bit // 8 // packets.shape[1]]
    inbox.take(packets[inbox.missing])
    assert (inbox.missing.any(), inbox.message()) == (False, message)


@pytest.mark.parametrize("level", ["symbols", "waveform"])
def test_a_weaker_link_repeats_then_falls_silent_and_is_never_wrong(level):
    payload, outcomes = rng().bytes(150), {}
    for power_dbm in (30, -29, -45):

        def echo(received):
            assert received == payload
            return received[::-1]

        radio = link(dict.fromkeys(NAMES, echo), power_dbm=power_dbm, level=level, packet_bytes=100)
        deliveries = [radio.exchange([Frame(payload, tuple(NAMES))], rng(seed)) for seed in range(6)]
        assert all(reply == payload[::-1] for delivery in deliveries for reply in delivery.replies.values())
        outcomes[power_dbm] = (
            sum(len(d.replies) for d in deliveries),
            np.mean([d.downlink_s for d in deliveries]),
        )
    # Two packets, each a preamble of 16 chirps and 4 chirps a byte for its half, a number and a checksum.
    clean_s = 2 * (16 + 4 * (154 / 2 + 8)) * 10e-6
    assert outcomes[30] == (18, pytest.approx(clean_s))
    assert outcomes[-29][0] > 6
    assert outcomes[-29][1] > 1.2 * clean_s
    assert outcomes[-45] == (0, pytest.approx(8 * clean_s + 7 * (16 + 4 * 13) * 10e-6))


def test_a_link_that_loses_no_message_gives_the_in_memory_model():
    views, labels = vectors(60, ["2.4GHz", "b", "c"])

    def fit(**settings):
        return splitsense.fit(views, labels, steps=12, coordinator="c", settings={"link": settings})

    plain, clear = fit(), fit(kind="isac")
    weakest_db = min(device["snr_db"] or 99 for device in clear.metrics["devices"].values())
    repeating = fit(kind="isac", power_dbm=30 - weakest_db + 11, attempts=100)
    for radio in (clear, repeating, fit(kind="isac", level="waveform")):
        assert weights(radio) == weights(plain)
        assert radio.predict(views).equals(plain.predict(views))
    seconds = [run.metrics["airtime_seconds"] for run in (plain, clear, repeating)]
    assert seconds[0] < seconds[1] < 1.3 * seconds[0] < seconds[2]


def test_on_a_hopeless_link_the_coordinator_decides_alone_and_says_so():
    views, labels = vectors(150, "abc")
    run = splitsense.fit(
        views, labels, steps=60, test=0.2, coordinator="c", link="isac", settings={"link.power_dbm": -60}
    )
    assert [device["silent_steps"] for device in run.metrics["devices"].values()] == [60, 60, 0]
    assert run.metrics["accuracy"] == run.metrics["alone"]["c"] > 0.9
    assert "a was not heard in 60 of 60 steps." in run.metrics["notes"]
    assert run.predict({"a": views["a"]})["prediction"].isna().all()


@pytest.mark.parametrize(
    ("devices", "settings", "message"),
    [
        ("abcd", {}, r"set radars\.a\.position"),
        (
            "ab",
            {"radars": {name: {"position": (1, 1, 1), "carrier_hz": 77e9} for name in "ab"}},
            "sub-channel",
        ),
        ("ab", {"link.level": "waveform", "radar.sweep_hz": 4e9}, "at most 8,192"),
        ("ab", {"link.position": (1, 1, 9)}, "z = 9 m must be from 0 to 3 m"),
    ],
)
def test_an_impossible_link_is_explained(devices, settings, message):
    with pytest.raises(InputError, match=message):
        splitsense.fit(*vectors(30, devices), steps=1, link="isac", settings=settings)
