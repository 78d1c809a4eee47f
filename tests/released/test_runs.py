"""Runs that a release saved open whole in every later one. The archives hold them unedited, and never change."""

import json

import pytest

from gemmscope import catalog
from gemmscope.runs import report, saved, store
from tests.example_runs import RELEASED

every_released_run = pytest.mark.parametrize("content", RELEASED.values(), ids=RELEASED)


def leaves(node, path=()):
    if isinstance(node, dict | list) and node:
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(child, (*path, key))
    else:
        yield path, node


@every_released_run
def test_no_field_is_lost(content):
    written_again = dict(leaves(json.loads(store.dumps(store.loads(content), whole=True))))
    assert dict(leaves(json.loads(content))).items() <= written_again.items()


@every_released_run
def test_it_gives_its_verdict_table_and_charts(content):
    run = store.loads(content)
    figures = catalog.figures_for(run)
    charts = figures.summary(run).figures()
    assert figures.verdict(run) and not figures.table(run).empty
    assert charts and all(chart.data for chart in charts.values())
    assert not report.of_run(run).problems


@pytest.mark.parametrize(("name", "chart"), [("overlap-sharing-apart", "sm-view"), ("overlap-counters", "counters")])
def test_timestamps_and_counters_are_still_drawn(name, chart):
    run = store.loads(RELEASED[f"released-0.1.0/{name}.json"])
    assert chart in catalog.summary(run).figures()


def test_a_kept_run_keeps_its_link():
    assert (
        saved.id_of(store.loads(RELEASED["released-0.1.0/overlap-counters.json"])) == "overlap-20261225-212739-5633d496"
    )
