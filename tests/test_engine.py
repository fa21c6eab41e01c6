from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from sample_data import parties, pictures, records, vectors, weights
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import splitsense
from splitsense import InputError, MemoryLink, StepPlan
from splitsense.learning import inputs
from splitsense.learning.optimiser import Optimiser
from splitsense.models.published import radar_cnn
from splitsense.models.sizes import measure
from splitsense.protocol import messages
from splitsense.protocol.codecs import built_in_codecs
from splitsense.settings.schema import TrainingSettings


def small_network(shape, outputs):
    return nn.Sequential(
        nn.Conv2d(shape[0], 4, 3, 2),
        nn.BatchNorm2d(4),
        nn.Tanh(),
        nn.Conv2d(4, 3, 3, 2),
        nn.Flatten(),
        nn.Linear(3 * ((shape[1] - 3) // 4) ** 2, 7),
        nn.Tanh(),
        nn.Linear(7, outputs),
    )


def standardised(device, dataset, rows):
    store = dataset.samples.stores[device.name]
    return inputs.scale(store.take(store.positions([dataset.ids[row] for row in rows])), device.scaling)


def assert_split_equals_whole(tmp_path, fuse, **options):
    coordinator, devices, dataset = parties(records(*pictures(60, "abc")), tmp_path, **options)
    encoders = {name: deepcopy(device.learner.module).train() for name, device in devices.items()}
    head = deepcopy(coordinator.scheme.decider.head).train()
    whole = [p for module in (*encoders.values(), head) for p in module.parameters()]
    optimizer = torch.optim.SGD(whole, lr=0.01)
    for step, rows in enumerate(np.arange(32).reshape(2, 16)):
        coordinator.scheme.step(step, rows, list(devices))
        optimizer.zero_grad()
        codes = [encoders[name](standardised(device, dataset, rows)) for name, device in devices.items()]
        functional.cross_entropy(
            head(fuse(codes)), torch.tensor(dataset.labels.values[rows]).long()
        ).backward()
        optimizer.step()
    coordinator.switchboard.exchange("training", "flush")
    modules = [*(device.learner.module for device in devices.values()), coordinator.scheme.decider.head]
    split = [p for module in modules for p in module.parameters()]
    for ours, reference in zip(split, whole, strict=True):
        torch.testing.assert_close(ours.grad, reference.grad, rtol=1e-4, atol=1e-6)
        torch.testing.assert_close(ours, reference)
    assert whole[0].grad.abs().max() > 1e-5


FUSIONS = {"average": lambda codes: sum(codes) / 3, "concat": lambda codes: torch.cat(codes, 1)}


@pytest.mark.parametrize("split", ["a", "b"])
@pytest.mark.parametrize(("ending", "fusion"), [("ewa", "average"), ("cat", "concat")])
def test_the_published_splits_give_the_whole_networks_gradients(tmp_path, split, ending, fusion):
    assert_split_equals_whole(tmp_path, FUSIONS[fusion], recipe=f"vfl-{split}-{ending}")


@pytest.mark.parametrize("split", range(1, 8))
@pytest.mark.parametrize("fusion", FUSIONS)
def test_a_split_at_any_layer_gives_the_whole_networks_gradients(tmp_path, split, fusion):
    options = {"network": small_network, "split": split, "fusion": fusion}
    assert_split_equals_whole(tmp_path, FUSIONS[fusion], recipe="vfl-a-ewa", **options)


def test_given_fusion_weights_give_the_whole_networks_gradients(tmp_path):
    settings = {"model.fusion": "weighted", "model.fusion_weights": {"a": 1, "b": 2, "c": 5}}
    assert_split_equals_whole(
        tmp_path, lambda c: (c[0] + 2 * c[1] + 5 * c[2]) / 8, recipe="vfl-b-ewa", settings=settings
    )


def test_weight_averaging_equals_one_network_trained_on_all_views(tmp_path):
    coordinator, devices, dataset = parties(records(*pictures(60, "abc")), tmp_path, recipe="h-feel")
    whole = deepcopy(devices["a"].learner.module)
    optimizer = torch.optim.SGD(whole.parameters(), lr=0.01)
    coordinator.scheme.start(None)
    for step, rows in enumerate(np.arange(32).reshape(2, 16)):
        coordinator.scheme.step(step, rows, list(devices))
        optimizer.zero_grad()
        views = torch.cat([standardised(device, dataset, rows) for device in devices.values()])
        functional.cross_entropy(
            whole(views), torch.tensor(dataset.labels.values[rows]).long().repeat(3)
        ).backward()
        optimizer.step()
    coordinator.switchboard.exchange("training", "flush")
    for device in devices.values():
        torch.testing.assert_close(device.learner.module.state_dict(), whole.state_dict())


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("codec", built_in_codecs("values"))
def test_every_codec_trains(codec, count):
    metrics = splitsense.fit(
        *vectors(200, "abcde"[:count], spread=0.5), codec=codec, steps=50, test=0.25
    ).metrics
    assert metrics["accuracy"] >= 0.95
    bits = 8 * int(codec.removeprefix("float").removeprefix("int"))
    for device in metrics["devices"].values():
        assert device["uplink_bits_per_sample"] == bits
        assert device["downlink_bits_per_sample"] == bits + 0.5 * codec.startswith("int")


@pytest.mark.parametrize("codec", ["int2", "int8", "float16"])
def test_codecs_train_codes_that_are_not_squashed(codec):
    run = splitsense.fit(
        *vectors(200, "ab"), codec=codec, steps=50, test=0.25, settings={"model.code_length": 0}
    )
    assert run.metrics["accuracy"] >= 0.95


@pytest.mark.parametrize("recipe", ["vfl-a-ewa", "vfl-b-cat", "h-feel", "centralized", "ed-2"])
def test_published_recipes_learn(recipe):
    settings = {"training.momentum": 0.9, "training.evaluate_every": 100}
    run = splitsense.fit(*pictures(90, "ab"), recipe=recipe, steps=70, test=0.3, settings=settings)
    assert run.metrics["accuracy"] >= 0.95


@pytest.mark.parametrize("fusion", ["average", "weighted", "concat"])
def test_regression_needs_both_devices_and_keeps_the_labels_unit(fusion):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 600, 3))
    y = 5000 + 100 * (a[:, 0] + b[:, 1])
    metrics = splitsense.fit({"a": a, "b": b}, y, fusion=fusion, steps=300, test=0.2).metrics
    assert metrics["accuracy"] is None
    assert metrics["rmse"] < (20 if fusion == "concat" else 50)
    # Without a device, its term of deviation 100 is unknown.
    assert 80 < metrics["without"]["a"] < 125


def test_the_coordinators_own_sensor_costs_no_airtime_and_changes_no_weight():
    apart = splitsense.fit(*vectors(90, "ab"), steps=20)
    together = splitsense.fit(*vectors(90, "ab"), steps=20, coordinator="b")
    assert weights(apart) == weights(together)
    own, other = together.metrics["devices"]["b"], together.metrics["devices"]["a"]
    assert own["uplink_bits_per_sample"] == own["downlink_bits_per_sample"] == own["uplink_bits"] == 0
    assert other["uplink_bits_per_sample"] == 32
    assert together.metrics["airtime_seconds"] < 0.75 * apart.metrics["airtime_seconds"]


def test_airtime_is_what_a_listener_on_the_link_adds_up():
    heard = {"down": 0, "up": 0, "kinds": set()}

    class Listener(MemoryLink):
        def downlink(self, frame, rng):
            heard["down"] += len(frame.payload)
            heard["kinds"].add(type(messages.decode(frame.payload)))
            return super().downlink(frame, rng)

        def uplink(self, sent, rng):
            heard["up"] += max(map(len, sent.values()))
            return super().uplink(sent, rng)

    settings = {"split.validation": 0, "link.rate_bps": 1000}
    run = splitsense.fit(*vectors(90, "abc"), steps=25, link=Listener, settings=settings)
    assert run.metrics["airtime_seconds"] == pytest.approx(8 * (heard["down"] + heard["up"]) / 1000)
    assert heard["kinds"] == {messages.Request, messages.Gradient}


def test_a_device_that_the_link_loses_is_silent_and_training_goes_on():
    class Lossy(MemoryLink):
        def uplink(self, sent, rng):
            arrived, seconds = super().uplink(sent, rng)
            return {name: reply for name, reply in arrived.items() if name != "b"}, seconds

    metrics = splitsense.fit(*vectors(200, "ab", spread=0.5), link=Lossy, steps=50, test=0.2).metrics
    assert metrics["accuracy"] >= 0.95
    assert [device["silent_steps"] for device in metrics["devices"].values()] == [0, 50]
    assert metrics["alone"]["b"] is None


def test_a_callback_sees_costs_and_channel_and_sets_batch_and_devices():
    seen = []

    def callback(state):
        seen.append((state.costs["a"].samples, state.costs["b"].samples, state.channel["a"]["rate_bps"]))
        if state.step == 3:
            return StepPlan(stop=True)
        return [StepPlan(batch_size=1), StepPlan(devices=["b"], batch_size=7), None][state.step]

    run = splitsense.fit(*vectors(90, "ab"), callback=callback, steps=50)
    assert seen == [(0, 0, 200_000), (1, 1, 200_000), (1, 8, 200_000), (33, 40, 200_000)]
    assert run.metrics["steps"] == 3


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (StepPlan(devices=["z"]), "'z', which is no device"),
        (StepPlan(batch_size=0), "batch size of 0"),
        (5, "StepPlan"),
    ],
)
def test_a_callbacks_mistake_is_explained(plan, message):
    with pytest.raises(InputError, match=message):
        splitsense.fit(*vectors(60, "ab"), callback=lambda state: plan)


def test_own_encoder_fusion_head_and_codec_train_together():
    class Largest(nn.Module):
        def __init__(self, shapes):
            super().__init__()

        def forward(self, codes, present):
            return torch.stack(codes).amax(0)

    class Doubles:
        def encode(self, values, rng):
            return values.astype("<f8").tobytes()

        def decode(self, payload, shape):
            return np.frombuffer(payload, "<f8").reshape(shape).astype(np.float32)

    views, labels = vectors(200, "ab", spread=0.5)
    run = splitsense.fit(
        views,
        labels,
        encoder=lambda shape: nn.Linear(shape[0], 5),
        fusion=Largest,
        head=lambda shape, outputs: nn.Linear(shape[0], outputs),
        codec=Doubles,
        steps=200,
    )
    assert run.metrics["devices"]["a"]["parameters"] == 6 * 5 + 5 + 5 * 8
    assert run.metrics["coordinator"]["parameters"] == 8 * 3 + 3
    assert run.metrics["devices"]["a"]["uplink_bits_per_sample"] == 8 * 64
    assert (run.predict(views)["prediction"] == labels).mean() > 0.95


def test_a_network_that_does_not_fit_is_explained():
    with pytest.raises(InputError, match=r"cannot take inputs of shape \(6,\)"):
        splitsense.fit(*vectors(60, "ab"), encoder=lambda shape: nn.Linear(99, 5))
    with pytest.raises(InputError, match="Did you mean 'conv2'"):
        splitsense.fit(*pictures(30, "ab"), recipe="vfl-a-ewa", split="conv22")


@pytest.mark.parametrize("recipe", ["vfl-a-ewa", "h-feel"])
def test_divergence_is_an_error_and_not_a_result(recipe):
    with pytest.raises(InputError, match="learning_rate"):
        splitsense.fit(
            *pictures(30, "ab"), recipe=recipe, steps=30, settings={"training.learning_rate": 1e12}
        )


def test_the_seed_alone_decides_the_model_and_the_callers_randomness_is_untouched():
    torch.manual_seed(1)
    before = torch.get_rng_state()
    first = splitsense.fit(*pictures(60, "ab"), steps=10)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(2)
    assert weights(splitsense.fit(*pictures(60, "ab"), steps=10)) == weights(first)
    assert weights(splitsense.fit(*pictures(60, "ab"), steps=10, seed=1)) != weights(first)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recipe", ["lean", "vfl-a-ewa", "h-feel", "centralized"])
def test_a_model_trained_on_a_gpu_predicts_the_same_on_the_processor(recipe):
    views, labels = pictures(90, "ab")
    run = splitsense.fit(views, labels, recipe=recipe, steps=80, settings={"training.momentum": 0.9})
    on_processor = run.predict(views, settings={"accelerator": "cpu"})["prediction"]
    assert (on_processor == run.predict(views)["prediction"]).all()
    assert (on_processor == labels).mean() > 0.9


@pytest.mark.parametrize(
    ("name", "momentum", "theirs"),
    [
        ("sgd", 0.0, partial(torch.optim.SGD)),
        ("sgd", 0.9, partial(torch.optim.SGD, momentum=0.9)),
        ("adam", 0.8, partial(torch.optim.Adam, betas=(0.8, 0.999))),
        ("adamw", 0.8, partial(torch.optim.AdamW, betas=(0.8, 0.99))),
    ],
)
def test_the_optimiser_steps_as_pytorchs_classes_do(name, momentum, theirs):
    ours = [torch.nn.Parameter(torch.linspace(-1, 1, 6)) for _ in range(2)]
    others = [torch.nn.Parameter(parameter.detach().clone()) for parameter in ours]
    optimiser = Optimiser(ours, TrainingSettings(optimizer=name, momentum=momentum, weight_decay=0.1))
    reference = theirs(others, 0.05, weight_decay=0.1)
    for step in range(5):
        for first, second in (ours, others):
            first.grad, second.grad = first.detach().cos(), second.detach() ** 2 if step % 2 else None
        optimiser.step(0.05)
        reference.step()
    torch.testing.assert_close(ours, others)


def test_operations_are_counted_as_by_pytorchs_own_counter():
    network, sample = radar_cnn((3, 42, 42), 5), torch.zeros(1, 3, 42, 42)
    with FlopCounterMode(display=False) as counter:
        network(sample).sum().backward()
    assert 2 * measure(network, sample).training_operations == counter.get_total_flops()
