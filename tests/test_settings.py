import re
from pathlib import Path

import pytest

import splitsense
from splitsense import InputError
from splitsense.experiments.job import make_job
from splitsense.settings.files import build, parse_assignments, read_values, to_toml, update
from splitsense.settings.recipes import RECIPES
from splitsense.settings.sizing import sized


def read(text):
    Path("e.toml").write_text(text)
    return build(read_values(Path("e.toml")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[training]\nstepz = 5", "Did you mean 'training.steps'"),
        ("[trainig]\nsteps = 5", "Did you mean 'training'"),
        ("steps = 5", "Did you mean 'training.steps'"),
        ("[training]\nseed = 5", "Did you mean 'seed'"),
        ("recipie = 'lean'", "Did you mean 'recipe'"),
        ("Seed = 1", "Did you mean 'seed'"),
        ("recipe = 'vfl-a-eva'", "Did you mean 'vfl-a-ewa'"),
        ("codec = 'int4'", "It holds codec.uplink, codec.downlink"),
        ("[training]\nsteps = 0", "training.steps = 0"),
        ("[link]\nrate_bps = nan", "link.rate_bps = nan"),
        ("[model]\nsplit = 3", "needs a model.network"),
        ("seed = ", "e.toml"),
    ],
)
def test_a_mistake_names_the_setting_and_the_fix(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text)


def test_a_misspelt_option_or_part_is_explained(data):
    with pytest.raises(InputError, match="Did you mean 'steps'"):
        splitsense.run(data, step=5)
    with pytest.raises(InputError, match="Did you mean 'float16'"):
        splitsense.run(data, codec="float61")
    assert not Path("runs").exists()


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resolved_experiment_survives_its_file(recipe):
    experiment = build({"recipe": recipe, "data.folder": "here", "data.picture_size": (20, 30)})
    experiment = update(experiment, sized(experiment, 1000, "classification"))
    assert read(to_toml(experiment)) == experiment


def test_options_override_the_file_whose_paths_count_from_its_folder(data, tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/e.toml").write_text("seed = 4\n[data]\nfolder = '../data'\n[training]\nsteps = 7")
    experiment = splitsense.check("study/e.toml", steps=9).experiment
    assert (experiment.data.folder, experiment.seed, experiment.training.steps) == (data, 4, 9)


def test_assignments_take_their_type_from_the_setting():
    words = ["coordinator=007", "data.devices=1,b", "training.learning_rate=1e-3", "data.complete_only=true"]
    experiment = build(
        parse_assignments([*words, "recipe=vfl-a-ewa", "model.split=3", "data.picture_size=[20,30]"])
    )
    assert (experiment.coordinator, experiment.data.devices, experiment.model.split) == ("007", ["1", "b"], 3)
    assert (experiment.training.learning_rate, experiment.data.complete_only) == (0.001, True)
    assert experiment.data.picture_size == (20, 30)


def test_more_data_gets_more_steps_but_fewer_passes():
    plans = [
        sized(build({}), samples, "classification") | {"n": samples} for samples in (300, 10_000, 300_000)
    ]
    steps = [plan["training.steps"] for plan in plans]
    passes = [plan["training.steps"] * plan["training.batch_size"] / plan["n"] for plan in plans]
    assert steps == sorted(set(steps))
    assert passes == sorted(passes, reverse=True)
    assert passes[-1] >= 2


def test_another_recipe_or_link_takes_effect_on_a_stored_experiment(data):
    stored = Path("stored.toml")
    stored.write_text(to_toml(original := make_job(data, {"settings": {"codec.uplink": "int2"}}).experiment))
    assert make_job(stored, {}).experiment == original
    for options in ({"recipe": "label-dp"}, {"recipe": "vfl-a-ewa"}, {"link": "lora"}):
        direct = make_job(data, {"settings": {"codec.uplink": "int2"}, **options}).experiment
        assert make_job(stored, options).experiment == direct
    stored.write_text('data.folder = "data"\nrecipe = "lean"\ncodec.uplink = "int4"')
    assert make_job(stored, {"recipe": "vfl-a-ewa"}).experiment.codec.uplink == "int4"


def test_a_private_recipe_cannot_be_turned_into_an_open_one():
    with pytest.raises(InputError, match="protects the labels only"):
        build({"recipe": "label-dp", "training.scheme": "split"})


def test_a_devices_own_link_owes_nothing_to_the_others_preset():
    experiment = build({"link.kind": "lora", "devices.a.link": "memory", "link.noise_dbm": -70})
    assert experiment.on("a", experiment.link) == build({"link.noise_dbm": -70}).link


def test_a_choice_may_be_typed_in_any_case():
    assert build({"spectrogram.declutter": "SVD", "data.task": "Regression"}).spectrogram.declutter == "svd"
