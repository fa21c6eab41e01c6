import re
from pathlib import Path

import numpy as np
import pytest
from sample_data import pictures, records, vectors, write_pictures
from torch import nn

import splitsense
from splitsense import InputError
from splitsense.experiments.job import make_job
from splitsense.experiments.plans.choices import Option, Space, descent, subsets
from splitsense.experiments.plans.limits import figures_of
from splitsense.experiments.plans.pricing import Prices
from splitsense.experiments.reading import read_dataset
from splitsense.progress import silent

SMALL = {"plan.trials": 4, "plan.widths": [16], "plan.code_lengths": [1, 8], "plan.bits": [4]}


def test_the_descent_spares_the_slowest_link_first():
    bits, rates = [32, 16, 8, 4], {"fast": 100, "slow": 1, "middling": 5}
    space = Space([{}], [{"code_length": count} for count in bits])
    found = descent(space, list(rates), lambda name, option: bits[option.code] / rates[name])
    sent = [tuple(bits[choice[name].code] for name in rates) for choice in found]
    assert sent[:3] == [(32, 32, 32), (32, 16, 32), (32, 8, 32)]
    assert (32, 4, 16) in sent and sent[-1] == (4, 4, 4)
    assert all(slow <= middling <= fast for fast, slow, middling in sent)


def test_the_descent_takes_whichever_way_saves():
    space = Space([{"width": 16}, {"width": 8}], [{"code_length": 8}, {"code_length": 4}])
    assert descent(space, ["a"], lambda name, option: 4 - 2 * option.size)[-1] == {"a": Option(1, 0)}


def test_subsets_drop_the_least_worth_first_and_never_what_is_kept():
    worth = {"a": 3, "b": 1, "c": 2}
    assert subsets("abc", [], worth) == [["a", "b", "c"], ["a", "c"], ["a"]]
    assert subsets("abc", ["b"], worth) == [["a", "b", "c"], ["a", "b"], ["b"]]


def test_a_plan_drops_a_useless_slow_sensor_and_never_looks_at_the_test():
    views, labels = vectors(500, ["good", "noise"])
    views["noise"] = np.random.default_rng(1).normal(size=(500, 6))
    found, asked = records(views, labels), []

    def encoder(shape):
        layer = nn.Linear(shape[0], 16)
        layer.register_forward_pre_hook(lambda _, given: asked.append(float(given[0].abs().max())))
        return layer

    Path("test.txt").write_text("\n".join(map(str, range(400, 500))))
    views["good"][400:] = 1e6
    settings = SMALL | {"devices.noise.link": "lora", "plan.widths": None, "plan.tolerance": 0.02}
    options = {"steps": 60, "test_ids": "test.txt", "encoder": encoder, "jobs": 1}
    plan = splitsense.plan(found, settings=settings, **options)
    assert plan.settings["data.devices"] == ["good"] and plan.figures["score"] > 0.95
    assert 0 < max(asked) < 100
    stamps = {path: path.stat().st_mtime_ns for path in plan.folder.glob("trials/*/*")}
    assert splitsense.plan(found, settings=settings, **options).settings == plan.settings
    assert stamps and stamps == {path: path.stat().st_mtime_ns for path in plan.folder.glob("trials/*/*")}


def test_the_command_writes_a_file_that_runs_within_the_limit(command, data):
    words = [f"--set={key}={value}" for key, value in SMALL.items()]
    words += ["--set", "devices.a.rate_bps=2000", "--steps", 30, "--jobs", 1, "--keep", "all"]
    done = command("plan", data, "--airtime", 12, *words)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^a +width 16, 1 × int4 +4$", done.stdout, re.MULTILINE)
    metrics = splitsense.run(done.stdout.split()[-1]).metrics
    assert metrics["airtime_seconds"] <= 12 and metrics["accuracy"] > 0.8
    assert f"The airtime of training is {metrics['airtime_seconds']:.3g} s" in done.stdout


def test_a_weak_processor_gets_an_early_split_and_a_slow_link_a_late_one():
    found = write_pictures(Path("data"), *pictures(60, "ab"))
    settings = {"devices.a.operations_per_s": 1e6, "devices.a.link": "wifi", "devices.b.link": "lora"}
    settings |= {"plan.trials": 2, "plan.bits": [8]}
    plan = splitsense.plan(
        found, recipe="vfl-a-cat", latency_s=0.3, keep="all", steps=3, jobs=1, settings=settings
    )
    assert (plan.settings["devices.a.split"], plan.settings["devices.b.split"]) == ("relu1", "B")
    assert (
        splitsense.run(plan).metrics["timing"]["prediction"]["seconds"]
        == plan.figures["figures"]["latency_s"]
    )


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("latency_s", "the link of a"),
        ("training_s", "the link of a"),
        ("energy_j", "a"),
        ("memory_bytes", "[ab]"),
    ],
)
def test_when_nothing_fits_it_names_the_limit_and_a_value_that_does(limit, cause):
    found = records(*vectors(60, "ab"))
    options = {
        "keep": "all",
        "steps": 2,
        "jobs": 1,
        "settings": SMALL | {"devices.a.link": "lora", "plan.trials": 2},
    }
    with pytest.raises(InputError, match=rf"mostly through {cause}; a limit of .* \(plan.{limit}") as refusal:
        splitsense.plan(found, **{limit: 1e-9}, **options)
    enough = float(re.search(r"a limit of (\S+)", str(refusal.value))[1])
    assert (
        0.95 * enough
        < splitsense.plan(found, **{limit: enough}, **options).figures["figures"][limit]
        <= enough
    )


def test_a_devices_own_memory_limit_narrows_only_its_encoder():
    settings = {
        "devices.a.memory_bytes": 100_000,
        "plan.trials": 2,
        "plan.code_lengths": [8],
        "plan.bits": [4],
    }
    plan = splitsense.plan(
        records(*vectors(60, "ab")), keep="all", steps=2, jobs=1, settings=settings | {"plan.tolerance": 0}
    )
    fitting = plan.candidates[plan.candidates["fits"]]
    assert plan.figures["costs"]["devices"]["a"]["memory_bytes"] <= 100_000
    assert "width 16, 8 × int4" in set(fitting["devices.b"]) - set(fitting["devices.a"])


def test_a_sensor_that_sees_only_a_few_easy_samples_is_not_chosen_alone():
    views, labels = vectors(300, "ab", spread=4)
    views["b"] = 4 * np.eye(3, 6)[labels] + 0.01 * views["b"]
    found = [record for record in records(views, labels) if record.device == "a" or int(record.id) < 40]
    settings = SMALL | {
        "model.fusion": "weighted",
        "model.fusion_weights": {"a": 1, "b": 2},
        "plan.code_lengths": None,
    }
    plan = splitsense.plan(found, steps=20, jobs=1, settings=settings)
    assert "left out" in set(plan.candidates["devices.b"]) - set(plan.candidates["devices.a"])


def test_pruning_prices_a_mixed_choice_as_its_own_set_up_would():
    found = records(*vectors(60, "ab"))
    prices = Prices(*read_dataset(make_job(found, {"steps": 5}), silent))
    choice = {"a": Option(1, 2), "b": Option(2, 3)}
    own = prices.space.apply(prices.experiment, choice).model_dump(exclude_none=True)["devices"]
    exact = splitsense.estimate(found, steps=5, settings={"devices": own})
    assert [device["code_length"] for device in own.values()] == [4, 2]
    assert figures_of(prices.costs(choice)) == pytest.approx(figures_of(exact), rel=1e-9)
