"""What a page, the summary image, the report and a terminal are given."""

import collections

import pytest

from gemmscope import catalog
from gemmscope.present import frame
from gemmscope.questions.compare import figures as comparison
from gemmscope.questions.compare import matching
from gemmscope.questions.modes.ladder.outcomes import outcomes, shown
from gemmscope.runs import store
from tests.example_runs import RECORDED, every_question, every_recorded_run, released


@every_recorded_run
def test_a_summary_has_every_part_and_its_table_fits_a_terminal(path):
    run = store.load(path)
    summary = catalog.summary(run)
    assert summary.question.endswith("?") and summary.verdict == catalog.figures_for(run).verdict(run)
    assert 3 <= len(summary.headlines) <= 4 and all(len(headline.value) <= 16 for headline in summary.headlines)
    assert 1 <= len(summary.main) <= 2 and summary.command == run.command
    assert run.conditions.card.name in summary.conditions
    header, *rows = summary.table().text().splitlines()
    assert max(map(len, [header, *rows])) <= 120 and "_" not in header
    # A program's summary lists its GEMMs, and its CSV the kernels or the changes.
    traced = {"trace": run, "advise": getattr(run.spec, "traced", None)}.get(run.experiment)
    listed = traced.results[0].gemms if traced else catalog.figures_for(run).table(run)
    if traced and all(gemm.routine for gemm in listed):
        # The program calls none of them itself, so the kernels stand in their place.
        listed = catalog.figures_for(run).table(run)
    if run.experiment == "modes" and run.spec.ladder:
        # Only its CSV has the settings without a workspace that made no difference to the bits.
        listed = shown(outcomes(run))
    # Monitor's lists its GPUs, and its CSV the samples.
    assert len(rows) == len(run.results if run.experiment == "monitor" else listed)


def test_recorded_runs_have_distinct_titles():
    titles = collections.Counter(catalog.title(store.load(path)) for path in RECORDED)
    assert titles["FP16 tensor + FP32 SIMT, 4096³, equal lengths, H200"] == 1
    assert max(titles.values()) == 1


@every_question
def test_a_run_without_results_has_a_title(path):
    assert catalog.title(store.load(path).model_copy(update={"results": ()})).endswith(("H100", "H200"))


@every_question
def test_a_comparison_has_a_summary(path):
    summary = comparison.summary(matching.compare(store.load(path), store.load(path)))
    assert summary.headlines[0].value == "PASS"
    assert max(map(len, summary.table().text().splitlines())) <= 120


@pytest.mark.parametrize("complete", [True, False])
def test_a_footer_has_two_lines_and_then_the_warnings(complete):
    run = released("overlap-sharing-apart").model_copy(update={"complete": complete})
    for figure in catalog.summary(run).figures().values():
        [footer] = [note.text.split("<br>") for note in figure.layout.annotations if note.name == "footer"]
        assert len(footer) == (2 if complete else 3) and ("Unfinished" in footer[-1]) != complete
        assert frame.caption(figure).notes
        assert not {"title", "footer"} & {note.name for note in frame.bare(figure).layout.annotations}
