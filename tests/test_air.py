"""The analog link, against the closed form of its error."""

import numpy as np
import pytest
from sample_data import parties, records, vectors
from scipy.optimize import minimize_scalar

import splitsense
from splitsense import InputError
from splitsense.radio import aggregation

QUIET = {"link.noise_dbm": -150, "link.path_loss_db": 0}
AVERAGE = {"model.fusion": "average", "codec.uplink": "float32"}
AVERAGE |= {"training.rehearse_silence": False, "training.weigh_devices": False}


def test_without_noise_it_is_average_fusion_also_where_a_device_lacks_samples():
    views, labels = vectors(200, "abc", spread=3)
    views["a"][::3] = np.nan
    options = {"steps": 20, "test": 0.3, "coordinator": "c"}
    digital = splitsense.fit(views, labels, settings=AVERAGE, **options)
    analog = splitsense.fit(views, labels, link="air", settings=QUIET, **options)
    ours, theirs = (run.predict(views).filter(like="p_") for run in (analog, digital))
    np.testing.assert_allclose(ours, theirs, atol=2e-3)
    # Codes that the air has mixed must not flatter a device alone.
    assert analog.metrics["alone"] == digital.metrics["alone"]
    assert analog.metrics["without"] == digital.metrics["without"]
    assert max(digital.metrics["alone"].values()) < digital.metrics["accuracy"]


def test_the_error_follows_the_closed_form(tmp_path):
    found = records(*vectors(1500, "abc"))
    clean, _, _ = parties(found, tmp_path, settings=AVERAGE)
    noisy, _, _ = parties(found, tmp_path, link="air", settings={"devices.b.path_loss_db": 60})
    link, rows = noisy.switchboard.link, np.arange(1000)
    for step, (powers_w, scaling) in enumerate([((0.01, 0.01, 0.002), 4e-8), ((1e-4, 0.005, 1e-4), 1e-9)]):
        x = np.stack([code.numpy() for code in clean.session.hear(step, rows, "abc", "training", step).codes])
        gains = np.array([link.channel(step)[name]["gain"] for name in "abc"])
        link.set_powers(dict(zip("abc", powers_w, strict=True)), scaling)
        heard = noisy.session.hear(step, rows, "abc", "training", step).codes[0].numpy()
        misaligned = np.tensordot(np.sqrt(gains * powers_w / scaling) - 1, x, 1) / 3
        noise = np.square(x).mean((1, 2)).max() * 1e-9 / scaling / 3**2
        assert np.square(heard - x.mean(0) - misaligned).mean() == pytest.approx(noise, rel=0.05)
        assert np.square(heard - x.mean(0)).mean() == pytest.approx(
            np.square(misaligned).mean() + noise, rel=0.05
        )


def test_the_fading_is_rayleighs_round_each_devices_path_loss(tmp_path):
    coordinator, _, _ = parties(
        records(*vectors(30, "ab")), tmp_path, link="air", settings={"devices.b.path_loss_db": 70}
    )
    gains = np.array(
        [[own["gain"] for own in coordinator.switchboard.link.channel(step).values()] for step in range(4000)]
    )
    np.testing.assert_allclose([gains.mean(0), gains.std(0)], [[1e-5, 1e-7]] * 2, rtol=0.07)
    assert abs(np.corrcoef(gains.T)[0, 1]) < 0.06


@pytest.mark.parametrize("seed", range(5))
def test_the_usual_scaling_has_the_least_error(seed):
    rng = np.random.default_rng(seed)
    gains, limits_w, noise_w = rng.exponential(size=5), rng.uniform(0.5, 2, 5), 10 ** rng.uniform(-3, 0)

    def error(scaling):
        return np.square(np.minimum(1, np.sqrt(gains * limits_w / scaling)) - 1).sum() + noise_w / scaling

    best = minimize_scalar(lambda power: error(10**power), bounds=(-5, 3), method="bounded")
    assert error(aggregation.best_scaling(gains, limits_w, noise_w)) == pytest.approx(best.fun, rel=1e-6)


@pytest.mark.parametrize("devices", ["ab", "abcdef"])
def test_the_channel_uses_do_not_grow_with_the_devices(devices):
    run = splitsense.fit(*vectors(100, devices), steps=10, link="air", out="run")
    assert run.metrics["channel_uses"] == 10 * 32 * 8 // 2
    assert run.metrics["devices"]["a"]["uplink_bits_per_sample"] is None
    downlink_s = run.metrics["devices"]["a"]["downlink_seconds"]
    assert run.metrics["airtime_seconds"] == pytest.approx(1280 / 100e3 + downlink_s)


def test_a_callback_sets_the_powers_within_the_limit():
    def only_a(state):
        state.link.set_powers({"a": state.channel["a"]["max_power_w"], "b": 0})

    devices = splitsense.fit(*vectors(60, "ab"), steps=4, link="air", callback=only_a).metrics["devices"]
    assert (devices["a"]["silent_steps"], devices["b"]["silent_steps"]) == (0, 4)
    with pytest.raises(InputError, match=r"cannot send at 1 W: its limit is 0\.01 W"):
        splitsense.fit(*vectors(60, "ab"), link="air", callback=lambda state: state.link.set_powers({"a": 1}))


def test_what_the_air_cannot_add_is_refused():
    for settings in ({"model.fusion": "concat"}, {"devices.a.uplink": "int4"}, {"recipe": "label-free"}):
        with pytest.raises(InputError, match="adds up analog values"):
            splitsense.fit(*vectors(30, "ab"), link="air", settings=settings)
