"""Damaged files and messages give a result or one of our own errors, and never another exception."""

import copy
import json
import os
import re
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_data import listed, parties, records, vectors
from sample_motion import write_bvh
from sample_series import FORECAST, follower, write_recordings
from test_captures import write_ti

import splitsense
from splitsense import InputError
from splitsense.data import labels, stamps
from splitsense.data.captures import infineon
from splitsense.data.events import read_events
from splitsense.data.holders import OwnFolder
from splitsense.data.records import Catalog, Unusable
from splitsense.data.series import read_csv
from splitsense.data.tables import IdFinder, lists_events, read_ids, read_labels
from splitsense.errors import Malformed
from splitsense.experiments.deployment.surveying import RemoteFolder, Surveyed
from splitsense.experiments.job import make_job
from splitsense.learning.guard import Guard, Limits
from splitsense.links.packets import Inbox, to_packets
from splitsense.network import survey
from splitsense.progress import silent
from splitsense.protocol import messages as m
from splitsense.protocol.codecs import built_in_codecs, decode_finite
from splitsense.protocol.packing import inflate
from splitsense.settings.files import build, keys_of, parse_assignments, read_values, to_toml
from splitsense.settings.parts import Parts
from splitsense.settings.schema import Experiment
from splitsense.storage import read_table, write_table
from splitsense.world.mocap import read_clip

DEPTH = int(os.environ.get("FUZZ_DEPTH", "1"))
"""Set it to 100 for a longer search."""
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
WORDS = st.sampled_from(
    [
        *"\n\r\t\0 ,;|\"'#.:-{}[]=é²٣\ufeff",
        *["", "0", "-1", "0.5", "1,5", "1e308", "-1e308", "1e999", "1e-320", "nan", "inf", "true", "null"],
        *["9" * 12, "9" * 19, "9" * 400, "9" * 5000, "25:61:61", "9999-12-31", "0001-01-01", "1/2/3"],
        *["time", "date", "id", "label", "[]", "{}", "[" * 2000],
    ]
)


def examples(count):
    return settings(max_examples=count * DEPTH)


@st.composite
def damaged(draw, *texts):
    """One of the texts, with a few words or signs replaced, and perhaps cut short."""
    pieces = re.findall(r"[\w.]+|\W", draw(st.sampled_from(texts)))
    places = [place for place, piece in enumerate(pieces) if piece != " "]
    for _ in range(draw(st.integers(1, 3))):
        pieces[draw(st.sampled_from(places))] = draw(WORDS)
    return "".join(pieces[: draw(st.sampled_from([None] * 3 * len(places) + places))])


def saved(name, text):
    Path(name).write_bytes(text.encode())
    return Path(name)


VALUES = st.sampled_from(
    [None, True, 0, 1, -1, 7, 2**31, 2**63 - 1, 2**64 - 1, 1e308, 1e-300, float("nan"), "", "x", b"", [], [0]]
)


def spoil(data, value):
    """The same structure with one part changed."""
    if isinstance(value, list | dict) and value and data.draw(st.integers(0, 9)) < 9:
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value = copy.copy(value)
        value[key] = spoil(data, value[key])
        return value
    if isinstance(value, bytes) and data.draw(st.booleans()):
        place, junk = data.draw(st.integers(0, len(value))), data.draw(st.binary(min_size=1, max_size=4))
        return value[:place] + junk + value[place + len(junk) :]
    return data.draw(VALUES)


def spoil_message(data, payload):
    return msgspec.msgpack.encode(spoil(data, msgspec.msgpack.decode(payload)))


@examples(100)
@given(damaged("id,label,group\n007,walk,a\n8,sit,b\n9,sit,b\n", "id;label\n007;1,5\n8;2\n9;3\n", "007\n8\n"))
def test_label_tables_and_id_lists(text):
    path, finder = saved("t.csv", text), IdFinder({"007", "c/8"})
    with suppress(InputError):
        assert {finder.find(path, row) for row in read_ids(path)} <= {"007", "c/8", None}
    with suppress(InputError):
        lists_events(path)
        if found := [row.label for row in read_labels(path) if not labels.is_blank(row.label)]:
            task = labels.guess_task(found, "t")
            assert np.isfinite(labels.interpret(found, len(found), task, "t", []).values).all()


STAMPS = [
    ("0.5", "1.5", "2.5"),
    ("12:00:00", "12:00:01.5", "12:00:02"),
    ("2026-03-15T12:00:00Z", "2026-03-15T12:00:01Z", "2026-03-15T13:00:02+01:00"),
    ("15/03/2026 12:00:00", "15/03/2026 12:00:01", "15/03/2026 12:00:02"),
]


@examples(60)
@given(damaged(*(f"id,start,end,label\nr,{a},{b},fall\nr,{c},,sit\n" for a, b, c in STAMPS)))
def test_event_tables(text):
    with suppress(InputError):
        events = read_events(saved("e.csv", text), Catalog("d", {"a": {"r": "r.csv"}}))
        assert all(event.start <= event.end for event in events)


@examples(60)
@given(st.lists(damaged(*sum(STAMPS, ())), max_size=3))
def test_stamps(cells):
    with suppress(InputError, Unusable):
        assert stamps.from_cells(pd.Series(cells, dtype=str), None).dtype == np.int64


SERIES = [f"time,x,y\n{a},1,2.5\n{b},3,\n{c},4,5\n" for a, b, c in STAMPS]


@examples(120)
@given(damaged(*SERIES, SERIES[0].replace(",", " "), "date;time;x\n15.03.2026;12:00:00;1,5\n"))
def test_series(text):
    with suppress(Unusable):
        times, values, columns = read_csv(saved("r.csv", text), None)
        assert (np.diff(times) >= 0).all() and values.shape == (len(times), len(columns))
        assert len(times) and not np.isinf(values).any()


@examples(60)
@given(st.lists(st.text("=+-@' \t\n,\"1.a雷", min_size=1).filter(str.strip), min_size=1, max_size=3))
def test_any_name_survives_a_table(names):
    write_table(path := Path("t.csv"), pd.DataFrame({names[0]: names, "n": 0}))
    assert read_table(path)[names[0]].tolist() == names


def test_ti_settings():
    capture = write_ti("walk.bin", frames=1, receivers=1)

    @examples(60)
    @given(damaged(Path("walk.cfg").read_text()))
    def read(text):
        saved("walk.cfg", text)
        with suppress(InputError):
            assert np.isfinite(splitsense.spectrogram(capture).power_db).all()

    read()


SHAPE = {"start_frequency_Hz": 6e10, "end_frequency_Hz": 6.1e10, "rx_antennas": [1], "tx_antennas": [1]}
SHAPE |= {"chirp_repetition_time_s": 5e-4, "frame_repetition_time_s": 0.1}
SHAPE |= {"num_samples_per_chirp": 16, "num_chirps_per_frame": 16}


@examples(60)
@given(damaged(json.dumps({"device_config": {"fmcw_single_shape": SHAPE}})))
def test_infineon_settings(text):
    np.save(infineon.DATA, np.random.default_rng(0).normal(size=(3, 1, 16, 16)))
    saved(infineon.CONFIG, text)
    with suppress(InputError):
        assert np.isfinite(splitsense.spectrogram(".").power_db).all()


@examples(60)
@given(damaged('seed = 3\n[data]\nfolder = "d"\n[clocks.a]\nunit_s = 1\n[scene]\nkind = "radar-room"\n'))
def test_experiment_files(text):
    with suppress(InputError):
        to_toml(build(read_values(saved("e.toml", text))))


@examples(100)
@given(st.sampled_from(keys_of(Experiment)), WORDS, st.sampled_from(["{}", "[{}]", "{0},{0},{0}"]))
def test_assignments(key, word, form):
    with suppress(InputError):
        to_toml(build(parse_assignments([f"{key}={form.format(word)}"])))


def test_motion_files():
    head, _, frames = write_bvh(Path("walk.bvh"), fps=12).read_text().partition("MOTION")

    @examples(40)
    @given(
        damaged(head).map(lambda text: f"{text}MOTION{frames}") | damaged(frames).map(f"{head}MOTION".__add__)
    )
    def read(text):
        with suppress(InputError):
            clip = read_clip(saved("walk.bvh", text))
            assert np.isfinite(clip.poses(np.linspace(0, clip.duration_s, 5))).all()

    read()


@examples(60)
@given(st.sampled_from(["squashed", "values", "gradients"]), st.data())
def test_codecs(content, data):
    codec = data.draw(st.sampled_from(list(built_in_codecs(content).values())))()
    size = len(codec.encode(np.ones((2, 3), np.float32), np.random.default_rng(0)))
    payload = data.draw(st.binary(max_size=size + 1) | st.binary(min_size=size, max_size=size))
    with suppress(ValueError):
        assert np.isfinite(decode_finite(codec, payload, (2, 3))).all() and len(payload) == size


@examples(60)
@given(st.binary(max_size=40), st.integers(0, 60), st.integers(0, 40))
def test_compressed_data_comes_whole_and_within_its_limit_or_not_at_all(content, kept, most):
    packed = zlib.compress(content)
    if kept >= len(packed) and len(content) <= most:
        assert inflate(packed, most) == content
    else:
        with pytest.raises(ValueError, match="cut off, or holds more"):
            inflate(packed[:kept], most)


@examples(60)
@given(st.binary(max_size=60), st.integers(0, 10**6), st.integers(1, 255), st.integers(9, 2**32 - 1))
def test_damaged_and_stray_packets_are_not_kept(message, place, flip, number):
    sent = to_packets(message, 8)
    inbox, noisy = Inbox(*sent.shape), sent.copy()
    noisy.flat[place % sent.size] ^= flip
    stray = number.to_bytes(4, "little") + bytes(sent.shape[1] - 8)
    inbox.take(np.vstack([noisy, np.frombuffer(stray + zlib.crc32(stray).to_bytes(4, "little"), np.uint8)]))
    assert np.flatnonzero(inbox.missing).tolist() == [place % sent.size // sent.shape[1]]
    inbox.take(sent[inbox.missing])
    assert inbox.message() == message


def test_messages_to_a_device():
    coordinator, devices, dataset = parties(records(*vectors(30, "a")), Path("run"), steps=4)
    devices["a"]._parts = Parts(allowed=())
    told = coordinator.session.experiment.device_settings("a").model_dump(mode="json")
    files, roster = {sample: sample for sample in dataset.ids}, m.pack_roster(dataset.ids)
    later = [listed(0, np.arange(4), 30), m.Gradient(0, bytes(18)), m.Checkpoint(1), m.Restore(1)]
    later += [listed(None, np.arange(4), 30), m.Finish()]

    @examples(60)
    @given(st.integers(-3, len(later)), st.data())
    def talk(place, data):
        text = msgspec.json.encode(spoil(data, told) if place < 0 else told)
        guard = Guard(devices["a"], dataset.samples.stores["a"], Limits(999, 99, False), Counter(), files)
        with suppress(InputError, Malformed):
            for index, payload in enumerate(map(m.encode, [m.Setup(text, roster, 20), *later])):
                guard.handle(spoil_message(data, payload) if index == place else payload)

    talk()


def test_replies_to_the_coordinator(tmp_path_factory, monkeypatch):
    from splitsense.learning.device import Device

    source, honest = records(*vectors(30, "a")), Device.handle

    @examples(25)
    @given(st.integers(0, 6), st.data())
    def train(place, data):
        turns = iter(range(99))

        def handle(device, payload):
            reply = honest(device, payload)
            return spoil_message(data, reply) if reply and next(turns) == place else reply

        monkeypatch.setattr(Device, "handle", handle)
        with suppress(InputError, Malformed):
            parties(source, tmp_path_factory.mktemp("run"), steps=2)[0].train(None, silent)

    train()


@pytest.mark.parametrize("spoilt", ["question", "answer"])
def test_the_survey(spoilt):
    folder = write_recordings(Path("data"), follower(3)) / "a"
    experiment = make_job([], FORECAST).experiment

    @examples(60)
    @given(st.data())
    def ask(data):
        device = Surveyed(OwnFolder("a", folder), silent)
        device.answer(survey.encode(survey.List(None)))

        def converse(orders, **_):
            [question] = orders["a"].frames
            if spoilt == "question":
                return {"a": device.answer(spoil_message(data, question))}
            return {"a": spoil_message(data, device.answer(question))}

        with suppress(InputError, Malformed):
            store = RemoteFolder("a", SimpleNamespace(converse=converse)).open(
                {"r": "a/r.csv"}, experiment, silent
            )
            assert len(store.positions(["r@2000000"])) == 1 and str(store.form)

    ask()
