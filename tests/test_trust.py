"""Neither side trusts the other: keys, versions, malformed messages and a device's own limits."""

import shutil
import stat
import threading
import time
from collections import Counter
from contextlib import closing
from queue import SimpleQueue
from unittest.mock import Mock

import grpc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import Site, free_address
from sample_data import listed, parties, pictures, records
from sample_series import FORECAST, as_records, follower
from test_network import assert_as_in_one_process, checkpoints, until

import splitsense
from splitsense import InputError
from splitsense.errors import Malformed
from splitsense.experiments.deployment.joining import MAX_BITS, MAX_REQUESTS
from splitsense.experiments.job import make_job
from splitsense.learning.guard import Guard, Limits
from splitsense.network import server, terms
from splitsense.network.client import Dialler
from splitsense.network.keys import Keys
from splitsense.network.wire_pb2 import Answer, Down, Hello, Up
from splitsense.progress import silent
from splitsense.protocol import messages as m
from splitsense.settings.parts import Parts


@pytest.fixture
def door(tmp_path, monkeypatch):
    """Keys for a and b, and the address of a coordinator that only listens."""
    monkeypatch.setattr(server, "HANDSHAKE_S", 0.2)
    keys, address = splitsense.keys("keys", "a,b", "127.0.0.1"), free_address()
    with closing(
        server.Server(Keys.read(keys / "coordinator", True), address, "run", lambda _: True, None)
    ) as listening:
        yield keys, address, listening


def knock(address, keys, *messages, own=True):
    """Send these after the hello's place in the stream, and return how the call ends."""
    party, outbox = Keys.read(keys, False), SimpleQueue()
    credentials = grpc.ssl_channel_credentials(party.authority, *([party.private, party.certificate] * own))
    with grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
        for message in messages:
            outbox.put(message if isinstance(message, bytes) else message.SerializeToString())
        with pytest.raises(grpc.RpcError) as ended:
            list(
                channel.stream_stream(f"/{terms.SERVICE}/{terms.METHOD}")(iter(outbox.get, None), timeout=20)
            )
        outbox.put(None)
    return ended.value


def hello(name, protocol=terms.PROTOCOL):
    return Up(protocol=protocol, hello=Hello(name=name))


def test_private_keys_are_their_owners_alone(door):
    private = list(door[0].rglob("*.key"))
    assert len(private) == 4 and {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    with pytest.raises(InputError, match="holds keys already"):
        splitsense.keys(door[0], "c", "127.0.0.1")
    for name, cause in (
        *((name, "becomes a folder") for name in ("../c", "..", "=c", "<b>", "c\x1b", "c\\d", "雷" * 22)),
        ("A", "is taken"),
        ("Coordinator", "is taken"),
    ):
        with pytest.raises(InputError, match=cause):
            splitsense.keys(door[0], add=name)


def test_no_certificate_and_a_foreign_one_are_refused_and_both_sides_say_why(door, data, caplog):
    keys, address, listening = door
    assert knock(address, keys / "a", hello("a"), own=False).code() == grpc.StatusCode.UNAVAILABLE
    until(lambda: "it has no certificate, or one from other keys" in caplog.text)
    foreign = splitsense.keys("foreign", "a", "127.0.0.1") / "a"
    with pytest.raises(InputError, match="is not the coordinator's of these keys"):
        splitsense.device(data / "a", foreign, address, "state")
    # One that does trust the coordinator gets no further.
    party = Keys.read(foreign, False)
    credentials = grpc.ssl_channel_credentials(
        (keys / "authority.pem").read_bytes(), party.private, party.certificate
    )
    with (
        grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel,
        pytest.raises(grpc.RpcError),
    ):
        next(
            channel.stream_stream(f"/{terms.SERVICE}/{terms.METHOD}")(iter([hello("a").SerializeToString()]))
        )
    assert not listening.lines


def test_a_host_that_the_certificate_does_not_name_is_explained(data):
    keys, address = splitsense.keys("keys", "a", "lab.example"), free_address()
    with (
        closing(server.Server(Keys.read(keys / "coordinator", True), address, "run", lambda _: True, None)),
        pytest.raises(InputError, match="does not name the host"),
    ):
        splitsense.device(data / "a", keys / "a", address, "state")


def test_a_revoked_certificate_stays_refused_when_its_name_is_given_out_again(door, data, caplog):
    keys, address, listening = door
    shutil.copytree(keys / "a", "old")
    splitsense.keys(keys, revoke="a")
    splitsense.keys(keys, add="a")
    with pytest.raises(InputError, match="has been revoked"):
        splitsense.device(data / "a", "old", address, "state")
    assert "Refused a: its certificate has been revoked" in caplog.text and not listening.lines


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        (hello("b"), "claims the name 'b'"),
        (hello("a", protocol=7), "protocol version 7, and the coordinator version 1"),
        (b"\xff\xff\xff", "malformed"),
    ],
)
def test_a_wrong_hello_is_refused_and_both_sides_say_why(door, caplog, first, cause):
    keys, address, listening = door
    assert cause in knock(address, keys / "a", first).details() and cause in caplog.text
    assert not listening.lines


def test_a_malformed_or_oversized_message_costs_only_that_connection(tmp_path, data):
    site = Site(tmp_path / "site", data, "ab")
    clock = [Up(answer=Answer(clock_s=0))] * server.CLOCK_TRIPS
    try:
        site.start_all(steps=200)
        until(lambda: checkpoints(site))
        site.kill("b")
        oversized = knock(site.address, site.keys / "b", bytes(terms.MAX_MESSAGE_BYTES + 1))
        assert oversized.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        knock(site.address, site.keys / "b", hello("b"), *clock, Up(answer=Answer(turn=9)))
        knock(
            site.address,
            site.keys / "b",
            hello("b"),
            *clock,
            *(Up(answer=Answer(turn=turn, payload=b"\x01")) for turn in (1, 2)),
        )
        site.start("b")
        assert_as_in_one_process(site, steps=200)
    finally:
        site.close()
    assert "it answered turn 9" in site.log() and "Hanging up on b" in site.log()
    assert "a has left" not in site.log().partition("Hanging up on b")[0]


@pytest.mark.parametrize(
    "reply",
    [m.Codes(b"short"), m.Codes(np.full(32 * 60, np.nan, "<f4").tobytes()), m.Finish()],
    ids=["size", "not finite", "kind"],
)
def test_the_coordinator_checks_codes_before_use(tmp_path, reply):
    coordinator, _, _ = parties(records(*pictures(60, "ab")), tmp_path, recipe="vfl-b-ewa", steps=2)
    honest = coordinator.switchboard.link.endpoints["b"]
    coordinator.switchboard.link.endpoints["b"] = lambda payload: (
        m.encode(reply) if isinstance(m.decode(payload), m.Request) else honest(payload)
    )
    with pytest.raises(Malformed) as fault:
        coordinator.train(None, silent)
    assert fault.value.party == "b"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    _, devices, dataset = parties(records(*pictures(30, "a")), tmp_path_factory.mktemp("guard"))
    devices["a"]._parts = Parts(allowed=())

    def set_up(recipe="lean", limits=(10**6, 10**6, False), asked=None, **settings):
        files = {sample: f"{sample}.png" for sample in dataset.ids}
        asked = Counter() if asked is None else asked
        guard = Guard(devices["a"], dataset.samples.stores["a"], Limits(*limits), asked, files)
        values = {"training.steps": 10, "training.learning_rate": 0.1, "training.momentum": 0}
        values |= {"model.code_length": 8} if recipe == "lean" else {}
        told = make_job([], {"recipe": recipe, "settings": values | settings}).experiment.device_settings("a")
        guard.handle(m.encode(m.Setup(told.model_dump_json().encode(), m.pack_roster(dataset.ids), 20)))
        return guard

    return set_up


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"recipe": "centralized"}, "raw data"),
        ({"recipe": "vfl-a-ewa", "model.split": 1}, "raw data"),
        ({"model.code_length": 256}, "raw data"),
        ({"recipe": "h-feel"}, "labels"),
        ({"training.scheme": "turns"}, "--share-weights"),
        ({"limits": (31, 100, False)}, "wants 32 bits a sample"),
        ({"model.encoder": "builtins:print"}, "--allow builtins:print"),
        ({"codec.uplink": "builtins:print"}, "--allow builtins:print"),
    ],
)
def test_a_device_refuses_what_it_has_not_agreed_to(guarded, given, cause):
    with pytest.raises(InputError, match=cause):
        guarded(**given)


def test_requests_are_counted_for_each_sample_also_across_set_ups(guarded):
    asked, request = Counter(), m.encode(listed(None, np.array([3, 3, 4]), 30))
    guard = guarded(limits=(32, 5, False), asked=asked)
    assert guard.handle(request) and guard.handle(request)
    with pytest.raises(InputError, match="more than 5 times"):
        guarded(limits=(32, 5, False), asked=asked).handle(request)


def guarded_windows(folder, most, asked, seconds=30, **options):
    """A coordinator that reaches the device a, with 25 readings a second, only through a guard."""
    coordinator, devices, dataset = parties(as_records(follower(seconds)), folder, **FORECAST | options)
    store, told = dataset.samples.stores["a"], coordinator.session.experiment.device_settings("a")
    guard = Guard(devices["a"], store, Limits(MAX_BITS, most, False), asked, {"r": "a/r.csv"})
    coordinator.switchboard.link.endpoints["a"] = guard.handle

    def ask(ends):
        ids = dataset.ids + [f"r@{end}" for end in ends if f"r@{end}" not in dataset.ids]
        setup = m.Setup(told.model_dump_json().encode(), m.pack_roster(ids), dataset.sizes["train"])
        guard.handle(m.encode(setup))
        rows = np.array([ids.index(f"r@{end}") for end in ends])
        return ends and guard.handle(m.encode(listed(None, rows, len(ids))))

    return coordinator, ask


def test_windows_that_hold_the_same_readings_are_one_sample(tmp_path):
    _, ask = guarded_windows(tmp_path, 5, Counter())
    assert ask([5_000_001 + shift for shift in range(5)]) and ask([5_040_000])
    with pytest.raises(InputError, match="more than 5 times"):
        ask([5_000_009])


def test_a_reading_is_counted_in_every_window_that_holds_it_whatever_the_look_back(tmp_path):
    asked = Counter()
    # Each of these 20 windows holds the reading at 10 s. The limit is 32 × 2.
    ends = [10_000_000 + 40_000 * shift for shift in range(20)]
    _, ask = guarded_windows(tmp_path / "one", 2, asked)
    assert ask(ends) and ask(ends) and ask([end + 5_000_000 for end in ends])
    _, ask = guarded_windows(tmp_path / "two", 2, asked, look_back=2)
    assert ask(ends) and ask(ends[:4])
    with pytest.raises(InputError, match="more than 64 windows"):
        ask(ends[4:5])


def test_the_default_limit_allows_training_in_which_all_windows_overlap(tmp_path):
    asked = Counter()
    coordinator, ask = guarded_windows(tmp_path, MAX_REQUESTS, asked, look_back=20, test=0)
    ask([])
    coordinator.train(None, silent)
    assert asked.total() > 5 * MAX_REQUESTS


@pytest.mark.parametrize(
    "message",
    [
        m.Share(),
        m.Labels(b"1234"),
        m.Request(0, 10**9, b""),
        listed(0, np.array([31]), 30),
        m.Restore(5),
        m.Gradient(0, b"\x80\x7f\0\0\0\0"),
    ],
)
def test_a_device_checks_messages_before_use(guarded, message):
    guard = guarded()
    guard.handle(m.encode(listed(0, np.array([1]), 30)))
    with pytest.raises(Malformed):
        guard.handle(m.encode(message))


def test_damaged_messages_are_answered_or_refused_but_never_crash_a_device(guarded):
    guard = guarded()
    sound = [m.encode(listed(0, np.arange(4), 30)), m.encode(m.Gradient(0, bytes(18)))]

    @given(st.sampled_from(sound), st.integers(0, 30), st.binary(max_size=3))
    def damage(payload, place, junk):
        try:
            reply = guard.handle(payload[:place] + junk + payload[place + len(junk) :])
        except Malformed as fault:
            assert fault.party == "the coordinator"
        else:
            assert reply is None or isinstance(m.decode(reply), m.Codes | m.Stored)

    damage()


def test_any_frames_end_in_an_orderly_way_and_leave_the_door_open(door, caplog):
    keys, address, listening = door
    sound = [hello("a"), *[Up(answer=Answer(clock_s=1))] * server.CLOCK_TRIPS]

    @settings(max_examples=25)
    @given(st.integers(0, len(sound) - 2), st.integers(0, 12), st.binary(min_size=1, max_size=8))
    def damage(which, place, junk):
        frames = [message.SerializeToString() for message in sound[: which + 1]]
        frames[-1] = frames[-1][:place] + junk + frames[-1][place + len(junk) :]
        code = knock(address, keys / "a", *frames, b"\xff").code()
        assert code.name in ("INVALID_ARGUMENT", "PERMISSION_DENIED", "UNAVAILABLE")

    damage()
    assert "Exception" not in caplog.text and not listening.lines


def test_a_refusal_cannot_write_to_the_coordinators_terminal(door, caplog):
    line = server.Line("a", "", lambda: None)
    talk = door[2]._talk(line, iter([Up(refusal="no\x1b[2J\nb has left").SerializeToString()]))
    with pytest.raises(EOFError):
        list(talk)
    assert "a refuses: no [2J b has left" in caplog.text


def test_a_damaged_list_of_devices_is_named(door):
    (door[0] / "coordinator/devices.json").write_text("{}")
    with pytest.raises(InputError, match=r"devices\.json is damaged"):
        splitsense.keys(door[0], add="c")


def test_a_device_is_sent_gradients_of_its_own_codes_and_no_weights(tmp_path):
    coordinator, devices, _ = parties(records(*pictures(60, "ab")), tmp_path, steps=3)
    heard, endpoints = [], coordinator.switchboard.link.endpoints
    endpoints["b"] = lambda payload: heard.append(m.decode(payload)) or devices["b"].handle(payload)
    coordinator.train(None, silent)
    assert set(map(type, heard)) <= {m.Request, m.Gradient, m.ListCheckpoints, m.Checkpoint, m.Finish}
    # 32 samples of 8 values at 4 bits, and a scale.
    assert [len(message.payload) for message in heard if isinstance(message, m.Gradient)] == [130] * 3


def test_a_device_that_is_slower_than_the_pings_is_not_dropped(monkeypatch):
    faster = [(key, value // 25 if key.endswith("_ms") else value) for key, value in terms.OPTIONS]
    monkeypatch.setattr(terms, "OPTIONS", faster)
    keys, address = splitsense.keys("keys", "a", "127.0.0.1"), free_address()
    slow = Mock(
        hello=lambda: Hello(name="a"), obey=lambda _: time.sleep(5 * terms.DEAD_MS / 25_000) or b"late"
    )
    dialler = Dialler(Keys.read(keys / "a", False), address, slow)
    with closing(
        server.Server(Keys.read(keys / "coordinator", True), address, "run", lambda _: True, None)
    ) as listening:
        threading.Thread(target=dialler.run, daemon=True).start()
        until(lambda: listening.lines)
        (line := listening.lines["a"]).orders.put(Down(kind=Down.DISMISS))
        assert line.answers.get(timeout=60) == b"late"
