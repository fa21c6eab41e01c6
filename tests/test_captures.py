"""Captures of a target whose velocity is known, written as each maker writes them."""

import json
import logging
from pathlib import Path

import hdf5storage
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

import splitsense
from splitsense import InputError
from splitsense.data.captures import infineon, ti

C = 299_792_458.0
SLOPE, RATE, SAMPLES, CHIRP_S, LOOPS, FRAME_S = 30e12, 2e6, 64, 100e-6, 32, 0.04
START_HZ = 77e9 + SLOPE * 6e-6


def chirps(towards_mps=1.5, frames=6, transmitters=1, receivers=4, frame_s=FRAME_S):
    """Frames × chirps × antennas × samples: a mover, a wall 20 dB stronger, and noise."""
    slow = (frame_s * np.arange(frames)[:, None] + CHIRP_S * np.arange(LOOPS * transmitters))[..., None, None]
    sweep = START_HZ + SLOPE * np.arange(SAMPLES) / RATE
    antennas = (
        np.arange(receivers)[:, None] + 4 * (np.arange(LOOPS * transmitters) % transmitters)[:, None, None]
    )
    mover = 100 * np.exp(4j * np.pi * sweep * (2.5 - towards_mps * slow) / C + 0.9j * antennas)
    wall = 1000 * np.exp(4j * np.pi * sweep * 4 / C - 0.4j * antennas)
    return mover + wall + np.random.default_rng(0).normal(0, 3, (*mover.shape, 2)) @ [1, 1j]


def write_cfg(
    path, lanes=2, transmitters=1, receivers=4, swap=0, frames=6, real=False, bits=16, frame_s=FRAME_S
):
    lines = [
        "% a comment",
        "dfeDataOutputMode 1",
        f"channelCfg {2**receivers - 1} {2**transmitters - 1} 0",
        f"adcCfg {(bits - 12) // 2} {int(not real)}",
        f"adcbufCfg {'-1 ' * (lanes == 2)}{int(real)} {swap} {int(lanes == 2)} 1",
        f"profileCfg 0 77 50 6 50 0 0 30 1 {SAMPLES} 2000 0 0 30",
        *(f"chirpCfg {k} {k} 0 0 0 0 0 {2**k}" for k in range(transmitters)),
        f"frameCfg 0 {transmitters - 1} {LOOPS} {frames} {1000 * frame_s:g} 1 0",
    ]
    Path(path).write_text("\n".join(lines) + "\n")


def write_ti(
    path,
    towards_mps=1.5,
    lanes=2,
    transmitters=1,
    receivers=4,
    swap=0,
    frames=6,
    real=False,
    bits=16,
    frame_s=FRAME_S,
):
    values = chirps(towards_mps, frames, transmitters, receivers, frame_s)
    if lanes == 4:
        values = np.pad(values, ((0, 0), (0, 0), (0, 4 - receivers), (0, 0))).swapaxes(2, 3)
    groups = values.reshape(-1, lanes)
    words = (
        groups.real if real else np.hstack([groups.imag, groups.real] if swap else [groups.real, groups.imag])
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (words.round().astype(int) % 2**bits).astype("<u2").tofile(path)
    write_cfg(
        Path(path).with_suffix(".cfg"), lanes, transmitters, receivers, swap, frames, real, bits, frame_s
    )
    return Path(path)


def assert_moves_at(result, towards_mps):
    step = result.velocity_mps[1] - result.velocity_mps[0]
    assert result.velocity_mps[result.power_db.argmax(0)] == pytest.approx(towards_mps, abs=0.6 * step)
    assert (result.power_db.max(0) - np.median(result.power_db, axis=0)).min() > 25


def test_the_words_1_to_8_read_as_ti_documents():
    words = np.arange(1, 9, dtype=np.int16)
    assert ti.unpack(words, 2, False, 1, 4).ravel().tolist() == [1 + 3j, 2 + 4j, 5 + 7j, 6 + 8j]
    assert ti.unpack(words, 4, False, 4, 1).ravel().tolist() == [1 + 5j, 2 + 6j, 3 + 7j, 4 + 8j]


@pytest.mark.parametrize("towards_mps", [1.5, -2.2])
@pytest.mark.parametrize(
    "way",
    [
        {},
        {"lanes": 4},
        {"swap": 1},
        {"lanes": 4, "swap": 1, "receivers": 2},
        {"transmitters": 3, "receivers": 3},
        {"lanes": 4, "transmitters": 2},
        {"real": True},
        {"real": True, "lanes": 4},
        {"bits": 12},
    ],
    ids=str,
)
def test_a_ti_capture_shows_its_target(way, towards_mps):
    result = splitsense.spectrogram(write_ti("walk.bin", towards_mps, **way))
    assert_moves_at(result, towards_mps)
    interval_s = CHIRP_S * way.get("transmitters", 1)
    assert result.time_s == pytest.approx(FRAME_S * np.arange(6) + interval_s * (LOOPS - 1) / 2)
    assert -result.velocity_mps[0] == pytest.approx(
        C / (START_HZ + SLOPE * SAMPLES / RATE / 2) / (4 * interval_s)
    )


def test_frames_without_a_pause_are_one_stream_whatever_the_blocks(monkeypatch):
    path = write_ti("walk.bin", frames=60, frame_s=LOOPS * CHIRP_S)
    whole = splitsense.spectrogram(path)
    monkeypatch.setattr("splitsense.data.captures.capture.BLOCK_S", 0.06)
    pieces = splitsense.spectrogram(path)
    assert whole.power_db.shape == (1000, 12)
    assert_moves_at(whole, 1.5)
    assert pieces.time_s == pytest.approx(whole.time_s)
    assert pieces.power_db.max(0) == pytest.approx(whole.power_db.max(0), abs=0.05)


def test_a_capture_in_several_files_is_one():
    content = write_ti("walk.bin").read_bytes()
    Path("adc_Raw_0.bin").write_bytes(content[:50_001])
    Path("adc_Raw_1.bin").write_bytes(content[50_001:])
    joined = splitsense.spectrogram("adc_Raw_0.bin", config="walk.cfg")
    assert np.array_equal(joined.power_db, splitsense.spectrogram("walk.bin").power_db)


def test_a_recording_cut_short_keeps_its_whole_frames_and_says_so(caplog):
    path = write_ti("walk.bin")
    path.write_bytes(path.read_bytes()[:-1000])
    with caplog.at_level(logging.WARNING):
        result = splitsense.spectrogram(path)
    assert_moves_at(result, 1.5)
    assert (
        "5 frames of 32,768 (32 chirps × 4 antennas × 64 samples × 4 bytes) and 31,768 bytes over"
        in caplog.text
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" 64 2000", " 100 2000", "196,608 bytes: 3 frames of 51,200.*not the ones"),
        (" 64 2000", " 32 2000", "12 frames of 16,384.*promise 6 frames"),
        ("channelCfg 15", "channelCfg 3", "12 frames of 16,384.*promise 6 frames"),
        (" 32 6 40", " 320 6 40", "0 frames of 327,680"),
        (" 32 6 40", " 32 6 1", r"32 chirps take 0\.0032 s, longer than the 0\.001 s"),
        (" 32 6 40", " 64 6 40", "3 frames of 65,536.*promise 6 frames"),
        ("profileCfg", "%", "no profileCfg line"),
        (" 77 ", " 77,5 ", "line 6.*77,5"),
        ("chirpCfg 0 0", "chirpCfg 1 1", "chirp 0, which no chirpCfg defines"),
        ("% a comment", "lvdsStreamCfg -1 1 1 0", "more than ADC samples"),
        ("Mode 1", "Mode 3", "only plain frames"),
        ("adcbufCfg", "%", r"without capture\.lanes"),
    ],
)
def test_settings_that_do_not_fit_are_explained(old, new, message):
    config = write_ti("walk.bin").with_suffix(".cfg")
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"walk\.(bin|cfg).*{message}"):
        splitsense.spectrogram("walk.bin")


@given(st.integers(0, 200), st.sampled_from(["", "0", "-1", "1e99", "nan", "x", "0.5", "\n", "99999999999"]))
def test_a_damaged_cfg_gives_a_spectrogram_or_an_input_error(tmp_path_factory, place, word):
    config = write_ti(tmp_path_factory.getbasetemp() / "fuzz/walk.bin", frames=1).with_suffix(".cfg")
    words = config.read_text().split(" ")
    words[place % len(words)] = word
    config.write_text(" ".join(words))
    try:
        assert np.isfinite(splitsense.spectrogram(config.with_suffix(".bin")).power_db).all()
    except InputError as error:
        assert "walk." in str(error)


ARRAY = {
    "carrier_hz": START_HZ,
    "sweep_hz": 0.96e9,
    "chirp_interval_s": CHIRP_S,
    "samples_per_chirp": SAMPLES,
}
FRAMED = ARRAY | {"chirps_per_frame": LOOPS, "frame_interval_s": FRAME_S}
SAVERS = {
    "npy": lambda array: np.save(path := "walk.npy", array) or path,
    "mat5": lambda array: savemat(path := "walk.mat", {"adc": array.T, "fs": 2e6}) or path,
    "mat7.3": lambda array: hdf5storage.savemat(path := "walk.mat", {"adc": array.T, "fs": 2e6}) or path,
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
@pytest.mark.parametrize(
    "arrange",
    [
        lambda cube: cube,
        lambda cube: cube.swapaxes(1, 2),
        lambda cube: cube[:, :, 0],
        lambda cube: cube[:, :, 0].reshape(-1, SAMPLES),
        lambda cube: cube[:, :, 0].reshape(-1, SAMPLES).T,
        lambda cube: cube[:, :, 0].ravel(),
    ],
    ids=["4d", "antennas first", "3d", "2d", "fast by slow", "flat"],
)
def test_an_array_shows_its_target_in_any_order_of_axes(save, arrange):
    result = splitsense.spectrogram(save(arrange(chirps(-1.1))), settings={"capture": FRAMED})
    assert_moves_at(result, -1.1)
    assert np.diff(result.time_s) == pytest.approx([FRAME_S] * 5)


def test_a_cfgs_order_of_i_and_q_does_not_mirror_a_decoded_array():
    write_cfg("walk.cfg", swap=1)
    np.save("walk.npy", chirps(1.5)[0])
    assert_moves_at(splitsense.spectrogram("walk.npy"), 1.5)


def test_a_radar_without_a_sweep_has_a_rising_phase_on_approach():
    np.save("cw.npy", 5 + np.exp(4j * np.pi * 24e9 * 0.8 * np.arange(3000) / 1000 / C))
    settings = {"carrier_hz": 24e9, "sweep_hz": 0, "chirp_interval_s": 0.001, "samples_per_chirp": 1}
    assert_moves_at(splitsense.spectrogram("cw.npy", settings={"capture": settings}), 0.8)


@pytest.mark.parametrize(
    ("array", "settings", "message"),
    [
        (chirps()[0, :, 0], {}, r"without capture\.carrier_hz, .*, capture\.samples_per_chirp"),
        (
            chirps()[0, :, 0],
            ARRAY | {"samples_per_chirp": 50},
            r"\(32, 64\), which does not fit samples_per_chirp = 50",
        ),
        (chirps()[0], ARRAY | {"axes": "chirp,sample"}, "does not fit"),
        (chirps()[:, :, 0], ARRAY | {"axes": "frame,chirp,sample"}, r"without capture\.frame_interval_s"),
        (chirps()[0], ARRAY, "several ways"),
        (chirps()[:4, :, 0], FRAMED | {"receivers": 4}, "several ways"),
        (chirps(), ARRAY | {"frame_interval_s": FRAME_S}, "several ways"),
        (chirps()[0, :, 0] * np.nan, ARRAY, "NaN"),
        (np.array(["a", "b"]), ARRAY, "not numbers"),
        (np.array([{}]), ARRAY, "cannot be read"),
    ],
)
def test_an_array_that_does_not_fit_is_explained(array, settings, message):
    np.save("walk.npy", array)
    with pytest.raises(InputError, match=rf"walk\.npy.*{message}"):
        splitsense.spectrogram("walk.npy", settings={"capture": settings})


def test_infineon_numbers_may_be_text(tmp_path):
    shape = {"start_frequency_Hz": "6e10", "end_frequency_Hz": "6.1e10", "rx_antennas": [1]}
    shape |= dict.fromkeys(["chirp_repetition_time_s", "frame_repetition_time_s"], "1")
    shape |= dict.fromkeys(["num_samples_per_chirp", "num_chirps_per_frame"], "1")
    (path := tmp_path / "config.json").write_text(json.dumps({"device_config": {"fmcw_single_shape": shape}}))
    assert infineon.read_config(path)["capture.sweep_hz"] == 1e9


def test_an_infineon_recording_shows_its_target_and_no_mirror_image():
    (folder := Path("recording/RadarIfxAvian_00")).mkdir(parents=True)
    np.save(folder / "radar.npy", (2048 + chirps(2.0, receivers=3).real.swapaxes(1, 2)).astype(np.uint16))
    shape = {
        "start_frequency_Hz": START_HZ,
        "end_frequency_Hz": START_HZ + 0.96e9,
        "chirp_repetition_time_s": CHIRP_S,
        "frame_repetition_time_s": FRAME_S,
        "num_samples_per_chirp": SAMPLES,
        "num_chirps_per_frame": LOOPS,
        "rx_antennas": [1, 2, 3],
    }
    (folder / "config.json").write_text(json.dumps({"device_config": {"fmcw_single_shape": shape}}))
    for path in (folder.parent, folder, folder / "radar.npy"):
        assert_moves_at(result := splitsense.spectrogram(path), 2.0)
        assert result.power_db[result.velocity_mps < -1].max() < result.power_db.max() - 30


def test_the_command_writes_values_or_a_plot(command):
    write_ti("walk.bin")
    assert command("spectrogram", "walk.bin", "--config", "walk.cfg", "--out", "walk.npz").returncode == 0
    with np.load("walk.npz") as stored:
        assert {name: stored[name].shape for name in stored} == {
            "power_db": (64, 6),
            "velocity_mps": (64,),
            "time_s": (6,),
        }
    assert command("spectrogram", "walk.bin", "--out", "walk.png").returncode == 0
    assert Image.open("walk.png").width > 800
    refused = command("spectrogram", "walk.bin", "--out", "walk.npz", "--set", "capture.lane=4")
    assert (refused.returncode, "Did you mean 'capture.lanes'" in refused.stderr) == (2, True)


@pytest.mark.parametrize("devices", [("left", "right"), ("",)])
def test_a_folder_of_captures_becomes_a_data_folder_that_trains(devices):
    for device in devices:
        for number in range(10):
            for label, sign in (("come", 1), ("go", -1)):
                write_ti(Path("raw", device, label, f"{number}.bin"), sign * (2 + number / 5), receivers=1)
    files = splitsense.convert("raw", "data")
    assert len(files) == 20 * len(devices)
    brightest = np.asarray(Image.open(files[0])).mean(1).argmax()
    assert ("come" in files[0].parts, brightest < 48) == (True, True)
    metrics = splitsense.run("data", steps=40).metrics
    assert (metrics["accuracy"], list(metrics["devices"])) == (1, [device or "raw" for device in devices])
    assert splitsense.convert("raw", "data") == files
    with pytest.raises(InputError, match="exists, and differs"):
        splitsense.convert("raw", "data", settings={"spectrogram.range_db": 30})
    Path("raw", devices[0], "go/3.bin").write_bytes(b"damaged")
    assert len(splitsense.convert("raw", "fresh")) == len(files) - 1
    with pytest.raises(InputError, match=r"3\.bin holds 7 bytes.*An earlier conversion"):
        splitsense.convert("raw", "data", overwrite=True)


@pytest.mark.parametrize("frame_s", [FRAME_S, LOOPS * CHIRP_S])
def test_frames_are_stamped_with_their_end_and_know_nothing_after_it(frame_s):
    path = write_ti("long.bin", frames=round(0.64 / frame_s), frame_s=frame_s, receivers=1)
    cut = {"window_s": 0.2, "stride_s": 0.1, "start_time": "2025-01-01T01:00:00+01:00"}
    files = splitsense.convert(path, "first", **cut)
    assert [file.name for file in files] == [f"1735689600.{tenths}00000.png" for tenths in range(2, 7)]
    content = np.fromfile(path, "<i2")
    content[round(len(content) * 0.4 / 0.64) :] //= 2
    content.tofile(path)
    later = splitsense.convert(path, "second", **cut)
    assert [a.read_bytes() == b.read_bytes() for a, b in zip(files, later, strict=True)] == [True] * 3 + [
        False
    ] * 2
    with pytest.raises(InputError, match="holds other frames"):
        splitsense.convert(path, "first", **cut | {"stride_s": 0.15})
    splitsense.convert(path, "first", window_s=0.3, overwrite=True)
    assert all(file.exists() for file in files)
    for wrong, message in (
        ({"window_s": 5}, "less than --window"),
        ({"window_s": 0.002}, "too short"),
        (cut | {"start_time": "2025-01-01"}, "no time zone"),
    ):
        with pytest.raises(InputError, match=message):
            splitsense.convert(path, "third", **wrong)
