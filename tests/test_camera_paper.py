"""The camera paper's schemes, its link, and energy."""

import numpy as np
import pandas as pd
import pytest
import torch
from sample_data import parties
from sample_series import FORECAST, as_records, blob, follower, wave

import splitsense
from splitsense import Series
from splitsense.learning.checkpoints import read_state
from splitsense.links.mmwave import Fades, MmWaveLink
from splitsense.models.hetsl import ConvLstm
from splitsense.progress import silent
from splitsense.protocol.link import Frame
from splitsense.settings.hardware import LinkSettings


def cameras(*rates):
    views = {f"c{k}": np.arange(20 * rate) / rate for k, rate in enumerate(rates)}
    views = {name: Series(times, blob(np.tanh(wave(times)), 8)) for name, times in views.items()}
    return as_records(views | {"b": follower(20)["b"]})


def options(look_back=0.1, recipe="hetslagg", steps=3, **settings):
    settings = {"model.width": 4, "training.batch_size": 8} | {
        k.replace("__", "."): v for k, v in settings.items()
    }
    return FORECAST | {"look_back": look_back, "recipe": recipe, "steps": steps, "settings": settings}


def mixup(frames_s, values, moment):
    """Equation 1 of the paper, with the ends held."""
    earlier = max([k for k, time in enumerate(frames_s) if time <= moment + 1e-6], default=None)
    if earlier is None or earlier == len(frames_s) - 1:
        return values[earlier or 0]
    share = (frames_s[earlier + 1] - moment) / (frames_s[earlier + 1] - frames_s[earlier])
    return share * values[earlier] + (1 - share) * values[earlier + 1]


@pytest.mark.parametrize(("slow", "look_back"), [(10, 0.1), (10, 0.3), (12, 0.1), (12, 0.3)])
def test_mmixint_is_the_papers_formula_on_what_the_camera_sent(tmp_path, slow, look_back):
    coordinator, _, dataset = parties(
        cameras(30, slow), tmp_path, **options(look_back, model__fusion="concat")
    )
    rows = np.arange(20)
    heard = coordinator.session.hear(None, rows, ["c0", "c1"], "evaluation", 0)
    fused = coordinator.scheme.decider.fusion.fusion(heard.codes[1:], heard.present[:, 1:])
    fast, interpolated = fused.view(20, 2, round(30 * look_back) + 1, -1).unbind(1)
    torch.testing.assert_close(fast, heard.codes[1][..., :-1], atol=1e-4, rtol=0)
    held = 0
    for row, end in enumerate(dataset.moments.times[rows] / 1e6 - 0.5):
        sent = heard.codes[2][row].numpy()
        frames_s = end - sent[:, -1]
        np.testing.assert_allclose(frames_s * slow, np.round(frames_s * slow), atol=1e-3)
        assert frames_s[-1] == pytest.approx(np.floor(end * slow + 1e-6) / slow, abs=1e-5)
        wanted = [mixup(frames_s, sent[:, :-1], end - age / 30) for age in range(interpolated.shape[1])[::-1]]
        np.testing.assert_allclose(interpolated[row], wanted, atol=1e-4)
        held += frames_s[-1] < end - 1 / 30 and torch.equal(interpolated[row, -1], interpolated[row, -2])
    assert bool(held) == (slow == 12)


@pytest.mark.parametrize(
    ("interpolation", "frames"), [("mmixint", (4, 2)), ("mixint", (4, 4)), ("disc", (2, 2))]
)
def test_each_interpolation_uploads_and_computes_its_own_number_of_frames(tmp_path, interpolation, frames):
    coordinator, devices, _ = parties(
        cameras(30, 10), tmp_path, **options(model__interpolation=interpolation)
    )
    ready = coordinator.session.ready
    assert [ready[name].code_shape for name in ("c0", "c1")] == [
        (n, 4 + (interpolation == "mmixint")) for n in frames
    ]
    assert ready["c0"].operations / ready["c1"].operations == pytest.approx(frames[0] / frames[1], rel=0.01)
    seen = []
    for name in ("c0", "c1"):
        devices[name].learner.module.pictures.register_forward_pre_hook(
            lambda _, inputs: seen.append(inputs[0])
        )
    coordinator.session.hear(None, np.arange(1), ["c0", "c1"], "evaluation", 0)
    fast, slow = seen
    if interpolation == "mixint":
        torch.testing.assert_close(slow[1], 2 / 3 * slow[0] + 1 / 3 * slow[3], atol=1e-3, rtol=0)
    # Both cameras see the same bar, so frames of one moment differ only in their scaling.
    for one, other in ((fast[0], slow[0]), (fast[-1], slow[-1])):
        assert np.corrcoef(one.flatten(), other.flatten())[0, 1] > 0.9999


def test_mmixaggs_head_does_not_grow_with_the_cameras_and_concaggs_does(tmp_path):
    def size(fusion, count):
        found = parties(cameras(30, *[10] * (count - 1)), tmp_path, **options(model__fusion=fusion))
        return found[0].scheme.size.parameters

    assert size("average", 1) == size("average", 2) == size("average", 5) == size("concat", 1)
    assert size("concat", 5) - size("concat", 1) == 4 * (4 * 4) * 96


def test_the_convlstm_of_one_pixel_is_an_lstm():
    torch.manual_seed(0)
    ours, theirs, frames = ConvLstm(3, 5), torch.nn.LSTM(3, 5, batch_first=True), torch.randn(2, 4, 3)
    theirs.load_state_dict(
        {
            "weight_ih_l0": ours.from_input.weight[..., 1, 1],
            "weight_hh_l0": ours.from_state.weight[..., 1, 1],
            "bias_ih_l0": ours.from_input.bias,
            "bias_hh_l0": torch.zeros(20),
        }
    )
    torch.testing.assert_close(ours(frames[..., None, None])[..., 0, 0], theirs(frames)[0])


def test_hetslfedavg_shows_the_head_one_camera_at_a_time_and_averages_their_weights(tmp_path):
    coordinator, devices, _ = parties(cameras(30, 10), tmp_path, **options(recipe="hetslfedavg", steps=1))
    shown, stepped = [], []
    coordinator.scheme.decider.fusion.register_forward_pre_hook(
        lambda _, inputs: shown.append(inputs[1][0].tolist())
    )
    layers = [devices[name].learner.module.pictures[0] for name in ("c0", "c1")]
    for name, layer in zip(("c0", "c1"), layers, strict=True):
        optimiser = devices[name].learner.optimiser
        optimiser.step = lambda rate, step=optimiser.step, own=layer: (
            step(rate),
            stepped.append(own.weight.clone()),
        )
    coordinator.train(None, silent)
    assert shown[:2] == [[1, 1, 0], [1, 0, 1]] and not torch.equal(*stepped)
    for layer in layers:
        torch.testing.assert_close(layer.weight, (stepped[0] + stepped[1]) / 2)


def link(fades):
    return MmWaveLink(dict.fromkeys("ab", lambda payload: None), LinkSettings(), fades)


def test_the_rate_is_shannons_and_follows_the_fades():
    faded = link({"a": Fades(np.array([0, -23.0, 0]), 0.1)})
    assert faded.channel(0)["a"]["rate_bps"] == pytest.approx(18.1e9, abs=0.05e9)
    faded.clock_s = 0.45
    rates = {name: state["rate_bps"] for name, state in faded.channel(0).items()}
    assert rates == pytest.approx({"a": 1.76e9 * np.log2(1 + 10**0.8), "b": 1.76e9 * np.log2(1 + 10**3.1)})
    # Half a millisecond of the fade is left; the rest goes at the clear rate.
    faded.clock_s, bits = 0.1995, 8 * 10**6
    delivery = faded.exchange([Frame(bytes(bits // 8), ("a", "b"))], np.random.default_rng(0))
    assert delivery.downlink_s == pytest.approx([0.0005 + (bits - 0.0005 * rates["a"]) / rates["b"]])


def test_energy_follows_from_the_counts():
    changes = {"link__kind": "mmwave", "link__faded": "c0", "devices__c0__sensing_w": 2.0}
    run = splitsense.run(cameras(30, 10), **options(**changes))
    figures = run.metrics
    camera = figures["devices"]["c0"]
    convolutions = 4 * 64 * 9 * (1 * 4 + 4 * 4) + 4 * 4 * 9 * 4 * 4 + 3 * 4 * 9 * 1 * 4
    assert camera["operations_per_sample"] == convolutions and camera["uplink_bits_per_sample"] == 4 * 5 * 32
    expected = {
        "operations_j": convolutions * 4.6e-12,
        "weight_reads_j": camera["parameters"] * 5e-12,
        "transmission_j": 0.01 * camera["uplink_seconds"] / 24,
        "sensing_j": 2 * 0.1,
    }
    assert camera["energy"]["prediction"] == pytest.approx(
        expected | {"total_j": sum(expected.values())}, rel=1e-9, abs=0
    )
    assert camera["energy"]["training"]["transmission_j"] == pytest.approx(
        0.01 * camera["uplink_seconds"], rel=1e-9, abs=0
    )
    assert figures["devices"]["c1"]["energy"]["prediction"]["sensing_j"] is None
    assert figures["devices"]["c1"]["uplink_seconds"] == pytest.approx(
        figures["devices"]["c1"]["uplink_bits"] / 18.13e9, rel=1e-3
    )
    # The LSTM over the two powers, and the two dense layers.
    assert figures["coordinator"]["operations_per_sample"] == 2 * 4 * 32 * 33 + (16 + 33) * 96 + 96
    assert not any(
        "recurrent.from" in key for key in read_state(run.folder / "weights/coordinator.safetensors").tensors
    )


def test_the_reproduction_runs_every_scheme_and_says_that_it_is_reduced():
    small = {"scene.samples": 120, "scene.test_samples": 60}
    small |= {f"cameras.camera_{name}.picture_size": (12, 12) for name in "ab"}
    result = splitsense.reproduce("camera", quick=True, repeats=1, steps=4, jobs=1, settings=small)
    trials = result.trials.set_index("scheme")
    assert len(trials) == 11 and trials["rmse"].notna().all() and trials["test_samples"].nunique() == 1
    assert trials.filter(like="uplink_bits_per_sample").loc["RF only"].sum() == 0
    findings = pd.read_csv(result.folder / "findings.csv").set_index(["figure", "against"])["ours"]
    assert findings["cameras' energy", "MixInt + MmixAgg"] == pytest.approx(6 / 8 - 1, abs=0.02)
    history = pd.read_csv(result.folder / trials["folder"]["HetSLAgg"] / "history.csv")
    assert history["test_rmse"].iloc[-1] == pytest.approx(trials["rmse"]["HetSLAgg"])
    assert "This run is reduced: 4 filters, not 64" in (result.folder / "report.html").read_text()
