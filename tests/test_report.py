import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sample_data import records, vectors

import splitsense


@pytest.fixture(scope="module")
def browser():
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(filter(None, found), None))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a copy of a report, far from its folder, and checks what must hold for every page."""

    def open_page(folder):
        copy = shutil.copy(folder / "report.html", tmp_path / "alone.html")
        page, requests, errors = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(copy.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [copy.as_uri()]
        assert errors == []
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 200)")
        for width in (380, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        plots = page.eval_on_selector_all("figure", "figures => figures.map(figure => figure.id)")
        assert sorted(plots) == sorted(path.stem for path in (folder / "plots").glob("*.pdf"))
        return page, plots

    return open_page


def rows(page, table):
    return [
        [cell.inner_text() for cell in row.locator("td").all()]
        for row in page.locator(f"#{table} tbody tr").all()
    ]


def test_a_classification_report_shows_the_runs_figures(trained, visit):
    metrics = trained[1].metrics
    page, plots = visit(trained[1].folder)
    assert plots == ["curve-steps", "curve-airtime", "confusion", "devices"]
    assert page.inner_text("h1") == f"Test accuracy {metrics['accuracy']:.2%} on 30 samples"
    assert rows(page, "recall") == [
        [name, "10", f"{recall:.2%}"] for name, recall in metrics["recall"].items()
    ]
    assert [row[3] for row in rows(page, "contributions")] == [
        f"{v:.2%}" for v in metrics["without"].values()
    ]
    assert [row[4] for row in rows(page, "costs")] == ["32", "32", "32", "–"]
    page.click("summary")
    assert 'recipe = "lean"' in page.inner_text("pre")


def test_a_regression_report_shows_predictions_against_the_truth(visit):
    views, _ = vectors(100, "a")
    run = splitsense.fit(views, views["a"][:, 0], steps=20, test=0.2, out="run")
    page, plots = visit(run.folder)
    assert "predicted-true" in plots
    assert page.inner_text("h1") == f"Test RMSE {run.metrics['rmse']:.4g} on 20 samples"


def test_names_stay_text(visit):
    names = ["<script>alert(1)</script>", r"$\oops{$ & _co", "雷达\x01"]
    views, labels = vectors(60, names[:2])
    run = splitsense.fit(views, np.array(names)[labels], steps=2, test=0.2, out="run")
    page, _ = visit(run.folder)
    assert {row[0] for row in rows(page, "recall")} == set(names)
    assert page.locator("script").count() == 0


def test_a_comparison_shows_box_plots(visit):
    comparison = splitsense.compare(records(*vectors(60, "ab")), "lean,h-feel,ed-1", 2, steps=2, jobs=1)
    page, plots = visit(comparison.folder)
    assert plots == ["box-test", "box-airtime", "curve-steps", "curve-airtime"]
    means = comparison.trials.groupby("recipe", sort=False)["accuracy"].mean()
    assert [row[:3] for row in rows(page, "recipes")] == [
        [name, "2", f"{mean:.2%}"] for name, mean in means.items()
    ]


def test_a_reproduction_sets_its_figures_beside_the_papers_and_resumes(visit):
    options = {"quick": True, "repeats": 1, "steps": 2, "jobs": 1, "settings": {"scene.samples": 50}}
    result = splitsense.reproduce("radar", **options)
    page, plots = visit(result.folder)
    assert {"box-test", "curve-steps", "power-test", "power-airtime", "room", "spectrograms"} <= set(plots)
    schemes = [
        "vfl-a-ewa",
        "vfl-a-cat",
        "vfl-b-ewa",
        "vfl-b-cat",
        "ed-1",
        "ed-2",
        "ed-3",
        "h-feel",
        "centralized",
    ]
    assert [row[0] for row in rows(page, "recipes")] == [*schemes, "lean"]
    split_a, split_b, h_feel, _ = rows(page, "overheads")
    assert split_a[1:3] == ["2,872 (2,872)", "101,765 (101,765)"]
    assert split_b[1:3] == ["104,332 (104,322)", "305 (305)"]
    # 784 × 32 × 32 bit each way at 200 kbit/s, and 12 bytes' worth of overhead for each 512.
    assert float(split_a[4].split()[0]) == pytest.approx(8.028 * 524 / 512, rel=0.003)
    assert float(h_feel[4].split()[0]) == pytest.approx(33.48 * 524 / 512, rel=0.003)
    assert [row[4] for row in rows(page, "power") if row[0] == "lean"][::2] == ["0.0%", "100.0%"]
    assert splitsense.reproduce("radar", **options).trials.equals(result.trials)
