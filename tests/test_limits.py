"""Input beyond a limit is refused before it costs much time or memory, in words that give the limit."""

import json
import subprocess
import sys

import pytest

if sys.platform != "linux":
    pytest.skip("the cap on memory is that of Linux", allow_module_level=True)

import oversized


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    done = subprocess.run(
        [sys.executable, oversized.__file__], cwd=folder, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", oversized.CASES)
def test_too_much_is_refused_with_the_limit(told, name):
    ours, message = told[name]
    assert ours and oversized.CASES[name][1] in message, message
