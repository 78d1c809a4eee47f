"""Every chart of every recorded run: as its own PNG, on a small screen, and in the summary image."""

import json
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from dashboard import answer
from dashboard.browser import WEB_DIR
from gemmscope import catalog
from gemmscope.core.matrices import Matrices
from gemmscope.core.stream import StreamSpec
from gemmscope.present.frame import WIDTH
from gemmscope.questions.compare import figures as comparison
from gemmscope.questions.compare import fleet, matching
from gemmscope.questions.experts.spec import ExpertsSpec
from gemmscope.questions.modes.spec import ModesSpec
from gemmscope.questions.overlap.spec import OverlapSpec
from gemmscope.questions.sweep import figures as sweep
from gemmscope.runs import saved, store
from tests.example_runs import every_question, every_recorded_run, with_long_layer_names
from tests.fakes import made_up, overlap, simulated
from tests.questions.monitor import stretches

pytestmark = pytest.mark.browser

# What a screen of 1024 × 768 leaves to a chart.
SMALL_SCREEN = {"width": 640, "height": 300}
_INSPECT = """async ([summary, width, small]) => {
  const image = await inspectImage(summary);
  const flaws = image.flaws.map(flaw => `image: ${flaw}`);
  for (const {figure, bare} of summary.charts) {
    const {data, layout} = JSON.parse(figure);
    flaws.push(...(await flawsOfFigure({data, layout}, {width})).map(flaw => `PNG: ${flaw}`));
    flaws.push(...(await flawsOfFigure({data, layout: JSON.parse(bare)}, small)).map(flaw => `page: ${flaw}`));
  }
  return {...image, flaws};
}"""


@pytest.fixture(scope="module")
def images(browser):
    """Gives the image of each tab of a summary, and fails where any text is clipped or overprinted."""

    def inspect(summary, listing=""):
        shown = answer.Answer(summary)
        tabs = {"main": summary.main} | {other.name: [other] for other in summary.others}
        pictured = {name: answer.for_image(summary, shown.drawn(charts)) for name, charts in tabs.items()}
        if listing:
            pictured = {"listing": answer.for_image(summary, [], listing)}
        found = {name: blank.evaluate(_INSPECT, [data, WIDTH, SMALL_SCREEN]) for name, data in pictured.items()}
        assert [f"{name}, {flaw}" for name, image in found.items() for flaw in image["flaws"]] == []
        return {name: image | pictured[name] for name, image in found.items()}

    with browser.new_context() as context:
        blank = context.new_page()
        blank.add_script_tag(path=resources.files("plotly") / "package_data/plotly.min.js")
        scripts = (WEB_DIR / "plotly.js", WEB_DIR / "summary.js", Path(__file__).with_name("flaws.js"))
        code = "".join(script.read_text() for script in scripts)
        blank.add_script_tag(content=f"window.gemmscopePlotly = Plotly;\n{code}")
        yield inspect


@every_recorded_run
def test_a_chart_names_its_conditions_and_all_its_text_can_be_read(path, images):
    for name, image in images(catalog.summary(store.load(path))).items():
        assert image["verdict"] in image["text"] and image["command"] in image["text"], name
        for chart in image["charts"]:
            notes = {note.get("name"): note["text"] for note in json.loads(chart["figure"])["layout"]["annotations"]}
            assert notes["title"], name
            assert all(part in notes["footer"] for part in ("NVIDIA H", "driver", "measured 20")), name
            assert all(note in image["text"] for note in chart["sentences"][:1]), name


@pytest.mark.parametrize("view", get_args(sweep.View)[1:])
def test_the_other_views_of_a_sweep(view, images):
    images(sweep.summary(saved.load("sweep-square-h100"), view))


@every_question
def test_a_comparison(path, images):
    images(comparison.summary(matching.compare(store.load(path), store.load(path))))


@pytest.mark.parametrize("name", ["trace-cholesky", "advise-train"])
def test_a_comparison_of_traces(name, images):
    images(comparison.summary(matching.compare(saved.load(name), saved.load(name))))


def test_a_comparison_of_many(images):
    runs = {f"a long name for the run on node {node}": saved.load("sweep-square-h100") for node in range(5)}
    images(fleet.summary(matching.compare_fleet(runs | {"other": saved.load("sweep-square-h200")}, 0.02)))


@pytest.mark.parametrize("count", [3, 4, 8])
def test_many_streams(count, images):
    kinds = (
        "cublas:bf16:128x14336x4096:repeat=120:priority=high",
        "simt:f32:1024x768x3072:layout=TN:slim=yes",
        "h2d:1GiB",
    )
    specs = [StreamSpec.parse(kinds[index % 3]) for index in range(count)]
    images(catalog.summary(made_up.run(OverlapSpec(streams=specs), [overlap.result(specs)])))


def test_a_ladder_of_precisions(images):
    matrices = Matrices.read(np.ones((128, 256)), np.ones((256, 128)), ("activations.npy", "weights.npy"))
    images(catalog.summary(simulated.run(ModesSpec.on_matrices(matrices, tolerance=1e-3))))


@pytest.mark.parametrize("layer", ["bf16:256x1536x2048:groups=128", "fp8:65536x7168x2048:groups=256:scaling=block"])
def test_experts(layer, images):
    images(catalog.summary(simulated.run(ExpertsSpec.parse(f"cublas:{layer}", 4, False))))


@pytest.mark.parametrize("count", [1, 8])
def test_watched_gpus(count, images):
    phases = (stretches.SGEMM, 6), (stretches.IDLE, 1), (stretches.BF16, 2), (stretches.ELEMENTWISE, 2)
    images(catalog.summary(stretches.run(*(stretches.watched(*phases, gpu=gpu) for gpu in range(count)))))


def test_a_listing_is_whole_and_each_warning_has_its_line(images):
    summary = replace(catalog.summary(saved.load("advise-try-resnet")), cautions=["One", "Two"])
    image = images(summary, "\n".join(["    indented", "", "x" * 400, *["line"] * 40]))["listing"]
    assert "    indented" in image["text"] and image["text"].count("x") >= 400 and image["height"] > 900
    assert image["warnings"].splitlines() == ["Warning: One.", "Warning: Two."]


def test_long_layer_names_stay_apart(images):
    (chart,) = images(catalog.summary(with_long_layer_names()))["main"]["charts"]
    names = [label.partition("<br>")[0] for label in json.loads(chart["bare"])["yaxis"]["ticktext"]]
    assert len(set(names)) == len(names) > 1


def test_the_image_of_dgemm_says_that_no_math_mode_avoids_tensor_cores(images):
    image = images(catalog.summary(saved.load("modes-f64-4096")))["main"]
    assert "no-tensor is cuBLASLt's implementation mask, not a math mode" in image["text"]
    assert image["height"] == 900
