"""Every chart of every recorded run, drawn as wide as its PNG."""

from importlib import resources

import pytest

from gemmscope import catalog
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.present.frame import WIDTH
from gemmscope.questions.compare import figures as comparison
from gemmscope.questions.compare import matching
from gemmscope.runs import store
from tests.example_runs import every_question

pytestmark = pytest.mark.browser

_FLAWS = """async ([figure, width]) => {
  const {data, layout} = JSON.parse(figure);
  const plot = document.body.appendChild(document.createElement("div"));
  await Plotly.newPlot(plot, data, {...layout, width});
  const edge = plot.querySelector(".main-svg").getBoundingClientRect();
  const flaws = [...plot.querySelectorAll("text")].filter(text => {
    const box = text.getBoundingClientRect();
    const beside = box.left < edge.left || box.right > edge.right;
    return box.width && (beside || box.top < edge.top || box.bottom > edge.bottom);
  }).map(text => `clipped: ${text.textContent}`);
  for (const entry of plot.querySelectorAll(".legendtext")) {
    if (entry.getBoundingClientRect().bottom > edge.top + layout.margin.t) flaws.push("the legend covers the plot");
  }
  Plotly.purge(plot);
  plot.remove();
  return flaws;
}"""


@pytest.fixture(scope="module")
def flaws(browser):
    with browser.new_context() as context:
        blank = context.new_page()
        blank.add_script_tag(path=resources.files("plotly") / "package_data/plotly.min.js")
        yield lambda figure: blank.evaluate(_FLAWS, [figure.to_json(), WIDTH])


@pytest.mark.parametrize("path", sorted(RECORDED_DIR.glob("*.json")), ids=lambda path: path.stem)
def test_a_chart_names_its_conditions_and_nothing_is_clipped(path, flaws):
    run = store.load(path)
    charts = catalog.figures_for(run).charts(run)
    assert charts
    for name, figure in charts.items():
        notes = {note.name: note.text.replace("<br>", " ") for note in figure.layout.annotations}
        assert notes["title"], name
        assert all(part in notes["footer"] for part in ("NVIDIA H", "driver", "measured 20")), name
        assert flaws(figure) == [], name


@pytest.mark.parametrize("quantity", ["Time", "Percent of peak"])
def test_the_other_views_of_a_sweep_are_not_clipped(quantity, flaws):
    run = store.load(RECORDED_DIR / "sweep-square-h100.json")
    assert flaws(catalog.figures_for(run).charts(run, quantity=quantity)["throughput"]) == []


@every_question
def test_the_charts_of_a_comparison_are_not_clipped(path, flaws):
    for name, figure in comparison.charts(matching.compare(store.load(path), store.load(path))).items():
        assert flaws(figure) == [], name
