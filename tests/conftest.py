import logging
import subprocess
import sys

import pytest
import torch
from hypothesis import settings
from sample_data import pictures, write_pictures

import splitsense

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logging.getLogger("splitsense").setLevel(logging.INFO)


@pytest.fixture
def data(tmp_path):
    """Devices a and b, with 20 pictures in each of the classes c0, c1 and c2. Tests may change it."""
    return write_pictures(tmp_path / "data", *pictures(60, "ab"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A data folder of three devices and a finished run on it. Tests must not change them."""
    root = tmp_path_factory.mktemp("trained")
    folder = write_pictures(root / "data", *pictures(150, "abc"))
    return folder, splitsense.run(folder, steps=80, out=root / "run")


@pytest.fixture
def command():
    """Runs the command line in a fresh process."""

    def call(*words):
        return subprocess.run(
            [sys.executable, "-m", "splitsense", *map(str, words)],
            capture_output=True,
            text=True,
            timeout=240,
        )

    return call
