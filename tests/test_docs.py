import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import splitsense
from splitsense.settings.files import build, keys_of, read_values, validate
from splitsense.settings.radar import Conversion
from splitsense.settings.schema import Experiment

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, capsys):
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})
    assert capsys.readouterr().out


def test_the_experiment_files_are_valid():
    examples = [text for page in PAGES for text in blocks(page, "toml")]
    assert examples
    for text in examples:
        Path("example.toml").write_text(text, encoding="utf-8")
        if text.startswith("[capture]"):
            validate(Conversion, read_values(Path("example.toml"), Conversion))
        else:
            build(read_values(Path("example.toml")))


def test_every_setting_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    keys = [key for key in keys_of(Experiment) + keys_of(Conversion) if not key.startswith("radars.")]
    assert [key for key in keys if f"`{key}`" not in text] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            path = page.parent / (target or page.name)
            assert path.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_own_parts_example_learns_from_16_bits(capsys):
    runpy.run_path(str(ROOT / "examples/own_parts.py"), run_name="__main__")
    accuracy, bits = re.match(r"([\d.]+)% from (\d+) bits", capsys.readouterr().out).groups()
    assert (float(accuracy) > 60, bits) == (True, "16")


def test_the_ci4r_example_pairs_events_by_their_stamp():
    def write(radar, activity, name):
        Path("ci4r", radar, activity).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.zeros((8, 8), np.uint8)).save(Path("ci4r", radar, activity, f"{name}.png"))

    for event in range(8):
        stamp = f"0020_{1_500_000_000 + 43_200 * event}"
        write("77GHz", f"move{event % 2}", f"0405{stamp}_Raw_0")
        write("Xethru", f"move{event % 2}", f"0805{stamp}")
    write("Xethru", "move0", "08050020_1500000000 (copy)")
    write("Xethru", "move0", "08050020_1600000000")
    findings = splitsense.check("ci4r", reader=runpy.run_path(str(ROOT / "examples/ci4r.py"))["read"])
    assert (findings.complete, sum(findings.sizes.values()), findings.left_out) == (8, 8, [])
