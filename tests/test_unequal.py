"""Devices with their own encoders, links and processors, and the model of what they cost."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sample_data import parties, pictures, records, vectors
from sample_series import FORECAST, as_records, follower
from torch import nn

import splitsense
from splitsense import InputError
from splitsense.models.published import radar_cnn
from splitsense.models.splitting import split_points

UNEQUAL = {
    "a": {"width": 4, "code_length": 2, "uplink": "int2", "downlink": "int1", "rate_bps": 2000},
    "b": {"link": "ble", "operations_per_s": 1e6, "multiply_pj": 100},
}


@pytest.fixture(scope="module")
def unequal(tmp_path_factory):
    views, labels = pictures(120, "abc")
    out = tmp_path_factory.mktemp("unequal")
    return views, splitsense.fit(views, labels, test=0.2, steps=40, settings={"devices": UNEQUAL}, out=out)


def test_each_device_has_its_own_encoder_code_link_and_energy(unequal):
    views, run = unequal
    a, b, c = run.metrics["devices"].values()
    assert [device["uplink_bits_per_sample"] for device in (a, b, c)] == [4, 32, 32]
    assert a["downlink_bits_per_sample"] == 2 + 16 / 32
    assert a["parameters"] < b["parameters"] / 8 and b["parameters"] == c["parameters"]
    for device, rate_bps in ((a, 2000), (b, 300e3), (c, 200e3)):
        assert device["uplink_seconds"] == pytest.approx(device["uplink_bits"] / rate_bps)
    assert b["compute_seconds"] == pytest.approx(b["training_operations"] / 1e6)
    assert b["waiting_seconds"] == pytest.approx(2 * 0.0075 * 41)
    spent = [device["energy"]["prediction"]["operations_j"] for device in (b, c)]
    assert spent[0] / spent[1] == pytest.approx((0.9 + 100) / (0.9 + 3.7))
    assert b["energy"]["training"]["transmission_j"] == pytest.approx(0.001 * b["uplink_seconds"])
    assert run.metrics["accuracy"] > 0.9
    assert splitsense.load(run.folder).predict({"a": views["a"][:3]})["prediction"].tolist() == [0, 1, 2]


def test_the_report_names_the_bottleneck(unequal):
    _, run = unequal
    training, prediction = run.metrics["timing"].values()
    b = run.metrics["devices"]["b"]
    assert (
        (training["device"], training["part"])
        == (prediction["device"], prediction["part"])
        == ("b", "processor")
    )
    # One message of 4 bytes and a header of 4, after the encoder and before the head.
    head_s = run.metrics["coordinator"]["operations_per_sample"] / 1e10
    assert prediction["seconds"] == pytest.approx(
        b["operations_per_sample"] / 1e6 + 64 / 300e3 + 0.0075 + head_s
    )
    assert "the bottleneck is the processor of b" in (run.folder / "report.html").read_text()


def test_a_slow_link_is_the_bottleneck_and_a_broadcast_waits_for_it():
    settings = {"devices.b.link": "lora", "model.fusion": "average", "training.rehearse_silence": False}
    metrics = splitsense.fit(*vectors(100, "ab"), steps=5, settings=settings).metrics
    b = metrics["devices"]["b"]
    assert metrics["airtime_seconds"] == pytest.approx((b["uplink_bits"] + b["downlink_bits"]) / 5469)
    assert (metrics["timing"]["training"]["device"], metrics["timing"]["training"]["part"]) == ("b", "link")


def test_modelled_and_plain_links_serve_side_by_side():
    settings = {"link.kind": "isac", "devices.b.link": "mmwave", "devices.c.rate_bps": 1000}
    mixed = splitsense.fit(*vectors(100, "abc"), steps=5, settings=settings).metrics
    plain = splitsense.fit(*vectors(100, "abc"), steps=5).metrics
    a, b, c = mixed["devices"].values()
    assert [device["link"] for device in (a, b, c)] == ["isac", "mmwave", "memory"]
    assert a["snr_db"] > 0 and a["uplink_seconds"] > a["uplink_bits"] / 200e3
    assert b["uplink_seconds"] == pytest.approx(b["uplink_bits"] / (1.76e9 * np.log2(1 + 10**3.1)), rel=1e-3)
    assert c["uplink_seconds"] == pytest.approx(c["uplink_bits"] / 1000)
    assert mixed["validation"] == plain["validation"]


def test_an_earlier_split_moves_layers_to_the_coordinator_and_changes_no_gradient(tmp_path):
    found = records(*pictures(40, "ab"))
    late, late_devices, _ = parties(found, tmp_path, recipe="vfl-b-ewa")
    early, early_devices, _ = parties(found, tmp_path, recipe="vfl-b-ewa", settings={"devices.a.split": "A"})
    assert early.session.code_shapes == {"a": (784,), "b": (60,)}
    assert early.session.ready["a"].parameters + early.scheme.size.parameters == (
        late.session.ready["a"].parameters + late.scheme.size.parameters
    )
    moved = [*early_devices["a"].learner.parameters, *early.scheme.learner.parameters]
    stayed = [*late_devices["a"].learner.parameters, *late.scheme.learner.parameters]
    with torch.no_grad():
        for ours, theirs in zip(moved, stayed, strict=True):
            ours.copy_(theirs)
    for coordinator in (early, late):
        for step in range(3):
            coordinator.scheme.step(step, np.arange(16), ["a", "b"])
        coordinator.switchboard.exchange("training", "flush")
    for ours, theirs in zip(moved, stayed, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-6)


def test_split_points_lie_between_blocks():
    assert split_points(radar_cnn((3, 42, 42), 5)) == ["relu1", "A", "relu3", "B"]
    layers = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2)
    assert split_points(nn.Sequential(*layers)) == [3]


def test_two_devices_can_each_have_an_encoder_of_the_users_own():
    own = {name: {"encoder": lambda shape, n=n: nn.Linear(shape[0], n)} for name, n in (("a", 3), ("b", 5))}
    run = splitsense.fit(*vectors(60, "abc"), steps=2, settings={"devices": own})
    a, b, c = (device["parameters"] for device in run.metrics["devices"].values())
    assert (a, b) == (7 * 3 + 3 * 8, 7 * 5 + 5 * 8) and c > 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"devices.aa.width": 4}, "devices": "a"}, r"devices\.aa: there is no such device"),
        ({"settings": {"devices.a.split": 2}}, r"devices\.a\.split needs a model\.network"),
        ({"settings": {"devices.a.link": "lorra"}}, "Did you mean 'lora'"),
        ({"settings": {"devices.a.link": "isac", "devices.a.rate_bps": 5}}, "a rate of its own"),
        ({"settings": {"devices.a.uplink": "int4"}, "recipe": "h-feel"}, "the same network and codec"),
        ({"settings": {"devices": ["a"]}}, r"set data\.devices"),
    ],
)
def test_what_a_device_cannot_have_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        splitsense.fit(*vectors(30, "ab"), steps=1, **options)


def test_a_continued_run_keeps_each_devices_encoder(unequal):
    views, run = unequal
    labels = np.arange(120) % 3
    again = splitsense.fit(views, labels, steps=1, start_from=run)
    assert again.metrics["devices"]["a"]["uplink_bits_per_sample"] == 4
    with pytest.raises(InputError, match=r"devices\.a\.width = 8"):
        splitsense.fit(views, labels, steps=1, start_from=run, settings={"devices.a.width": 8})


def _gappy():
    views, labels = vectors(400, "abc")
    labels[:200] = 0
    return [record for record in records(views, labels) if record.device != "a" or int(record.id) % 40 == 0]


def _leaves(figures, prefix=""):
    for key, value in figures.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (_gappy, {"steps": 270, "settings": {"devices": UNEQUAL, "training.batch_size": 16}}),
        (lambda: records(*vectors(300, "abc")), {"coordinator": "c", "link": "isac"}),
        (lambda: records(*vectors(300, "abc")), {"link": "air"}),
        (lambda: records(*vectors(1300, "ab")), {"recipe": "label-free", "link": "lora"}),
        (lambda: records(*vectors(300, "ab")), {"recipe": "label-dp"}),
        (
            lambda: records(*pictures(40, "ab")),
            {"recipe": "vfl-a-ewa", "settings": {"devices.a.link": "ble"}},
        ),
        (lambda: records(*pictures(40, "ab")), {"recipe": "vfl-b-cat", "settings": {"devices.a.split": "A"}}),
        (lambda: as_records(follower()), FORECAST),
    ],
    ids=["gaps and rare classes", "isac", "air", "label-free", "label-dp", "broadcast", "splits", "forecast"],
)
def test_the_cost_model_foresees_every_bit(source, options):
    found, options = source(), {"steps": 6} | options
    foreseen = dict(_leaves(splitsense.estimate(found, **options)))
    counted = dict(_leaves(splitsense.run(found, out="run", **options).metrics))
    assert foreseen.pop("step_seconds_here") > 0
    own = f"devices.{counted['coordinator.device']}."
    for key, value in foreseen.items():
        if not (key.startswith(own) and "forecast" in options):
            assert value == (
                pytest.approx(counted[key], rel=1e-9) if isinstance(value, float) else counted[key]
            ), key


def test_an_option_that_every_devices_own_value_outranks_is_refused(data):
    Path("own.toml").write_text(
        'data.folder = "data"\ndevices.a.link = "ble"\ndevices.b.link = "lora"\ndevices.a.width = 2'
    )
    with pytest.raises(InputError, match=r"link\.kind would change nothing"):
        splitsense.check("own.toml", link="air")
    assert splitsense.check("own.toml", settings={"model.width": 4}).experiment.model.width == 4


class Scaled:
    def __init__(self, factor, flat=False):
        self.factor, self.flat = factor, flat

    def encode(self, values, rng):
        return (values * self.factor).astype("<f2").tobytes()

    def decode(self, payload, shape):
        return np.frombuffer(payload, "<f2").reshape(-1 if self.flat else shape) / self.factor


def test_a_codec_may_be_an_instance_and_its_mistakes_name_it():
    views, labels = vectors(60, "ab")
    run = splitsense.fit(views, labels, steps=2, codec=Scaled(4))
    assert run.metrics["devices"]["a"]["uplink_bits_per_sample"] == 8 * 16
    with pytest.raises(InputError, match="Scaled with arguments' cannot be imported"):
        splitsense.predict(run.folder, views)
    assert len(splitsense.predict(run.folder, views, codec=Scaled(4))) == 60
    with pytest.raises(InputError, match=r"Scaled with arguments' must decode to the shape \(32, 8\)"):
        splitsense.fit(views, labels, steps=2, codec=Scaled(4, flat=True))
