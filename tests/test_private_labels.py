import math

import numpy as np
import pytest
from sample_data import pictures, records, vectors
from sample_series import FORECAST, as_records, follower

import splitsense
from splitsense import InputError, MemoryLink
from splitsense.learning.flipping import flipped


def received(source, **options):
    """Every message that any device gets, and the run's figures."""
    seen, options["settings"] = [], {"threads": 1} | options.get("settings", {})

    class Tap(MemoryLink):
        def exchange(self, frames, rng):
            seen.extend(frames)
            return super().exchange(frames, rng)

    trials = splitsense.compare(
        source, options.pop("recipe"), 1, jobs=1, link=Tap, out=options.pop("out"), **options
    ).trials
    return seen, trials.iloc[0]


def test_under_label_free_devices_receive_the_same_bytes_for_any_labels():
    views, labels = pictures(150, "ab")
    rng = np.random.default_rng(0)
    others = {"skewed": (rng.random(150) < 0.15).astype(int), "numbers": rng.normal(size=150)}
    true, figures = received(records(views, labels), recipe="label-free", steps=150, out="true")
    assert figures["accuracy"] == 1 and figures["devices.a.uplink_bits_per_sample"] == 126
    for name, other in others.items():
        assert received(records(views, other), recipe="label-free", steps=150, out=name)[0] == true
    leaky = [
        received(records(views, y), recipe="lean", steps=2, out=f"l{k}")[0]
        for k, y in enumerate((labels, labels[::-1]))
    ]
    assert leaky[0] != leaky[1]


def test_label_free_forecasts_and_tells_the_devices_nothing_of_the_target():
    views = follower(200)
    seen, figures = received(as_records(views), recipe="label-free", out="one", **FORECAST)
    assert figures["rmse"] < 0.4 * figures["baseline"]
    other = views | {"b": views["b"]._replace(values=views["b"].values[::-1])}
    assert received(as_records(other), recipe="label-free", out="two", **FORECAST)[0] == seen


@pytest.mark.parametrize(("epsilon", "classes"), [(2, 5), (0.5, 2)])
def test_randomised_response_has_its_stated_odds(epsilon, classes):
    ids, labels = list(map(str, range(20_000))), np.ones(20_000)
    shares = np.bincount(flipped(ids, labels, classes, epsilon, b"k" * 32).astype(int)) / 20_000
    expected = np.where(np.arange(classes) == 1, math.exp(epsilon), 1) / (math.exp(epsilon) + classes - 1)
    np.testing.assert_allclose(shares, expected, atol=0.01)


def test_under_label_dp_devices_see_only_the_flipped_labels_and_the_seed_does_not_flip(tmp_path):
    views, labels = vectors(600, "ab")
    (secret := tmp_path / "secret").write_bytes(b"k" * 32)
    options = {
        "recipe": "label-dp",
        "steps": 200,
        "settings": {"privacy.secret": secret, "privacy.epsilon": 1},
    }
    seen, figures = received(records(views, labels), out="true", **options)
    assert figures["accuracy"] > 0.95

    # Other true labels that flip to the same ones.
    ids = list(map(str, range(600)))
    noisy = flipped(ids, labels, 3, 1, b"k" * 32)
    replaced = flipped(ids, (labels + 1) % 3, 3, 1, b"k" * 32) == noisy
    assert 0.2 < replaced.mean() < 0.4
    assert (
        received(records(views, np.where(replaced, (labels + 1) % 3, labels)), out="other", **options)[0]
        == seen
    )

    fresh = [
        received(records(views, labels), recipe="label-dp", steps=5, out=name)[0] for name in ("one", "two")
    ]
    assert fresh[0] != fresh[1]


def test_label_dp_resumes_in_either_phase_with_the_secret_that_it_stored(tmp_path):
    def fail(state):
        if state.step in stops:
            stops.remove(state.step)
            raise KeyboardInterrupt

    source, stops = records(*vectors(200, "ab")), [15, 45]
    options = {"recipe": "label-dp", "steps": 50, "callback": fail}
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            splitsense.run(source, out="resumed", **options)
    resumed = splitsense.run(source, out="resumed", **options)
    whole = splitsense.run(
        source, settings={"privacy.secret": resumed.folder / "weights/label-secret"}, **options
    )
    assert (whole.folder / "predictions.csv").read_bytes() == (
        resumed.folder / "predictions.csv"
    ).read_bytes()
    assert whole.metrics["airtime_seconds"] == resumed.metrics["airtime_seconds"]


def test_label_dp_refuses_what_would_void_its_bound():
    views, labels = vectors(60, "ab")
    with pytest.raises(InputError, match="Use label-free"):
        splitsense.fit(views, labels + 0.5, recipe="label-dp")
    with pytest.raises(InputError, match="rare classes"):
        splitsense.fit(views, labels, recipe="label-dp", settings={"training.balance": 0.5})
