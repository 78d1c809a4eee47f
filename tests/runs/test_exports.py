import collections
import csv
import html
import io
import itertools
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmscope import catalog
from gemmscope.core.conditions import Reading
from gemmscope.present import spreadsheet
from gemmscope.present.exported import Slice
from gemmscope.runs import perfetto, report, store
from tests.example_runs import ONE_OF_EACH, every_recorded_run, sweep, with_hostile_names


def assert_perfetto_keeps_every_slice(events, slices):
    """Times are not negative, slices of one thread never cross, and every thread and process has a name."""
    complete = [event for event in events if event["ph"] == "X"]
    assert collections.Counter(event["name"] for event in complete) == collections.Counter(
        piece.name for piece in slices
    )
    assert sum(event["dur"] for event in complete) == pytest.approx(
        sum(piece.end_us - piece.start_us for piece in slices), abs=0.001 * len(slices)
    )
    named = {(event["name"], event["pid"], event["tid"]) for event in events if event["ph"] == "M"}
    threads = collections.defaultdict(list)
    for event in complete:
        assert event["ts"] >= 0 and event["dur"] >= 0
        threads[event["pid"], event["tid"]].append((round(event["ts"] * 1000), round(event["dur"] * 1000)))
    for (pid, tid), spans in threads.items():
        assert {("thread_name", pid, tid), ("process_name", pid, pid)} <= named
        assert all(start + length <= after for (start, length), (after, _) in itertools.pairwise(sorted(spans)))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.floats(-50, 50), st.floats(0, 30)), min_size=1, max_size=30))
def test_crossing_slices_get_threads_of_their_own(spans):
    slices = [Slice("run", track, str(start), start, start + length, {}) for track, start, length in spans]
    assert_perfetto_keeps_every_slice(list(perfetto.events(slices)), slices)


@every_recorded_run
def test_every_export_of_a_recorded_run(path):
    run = store.load(path)
    figures = catalog.figures_for(run)
    page, problems = report.of_run(run)
    assert not problems
    assert html.escape(figures.verdict(run)) in page and html.escape(run.command) in page
    table = figures.table(run)
    assert pd.read_csv(io.StringIO(spreadsheet.to_csv(table))).shape == table.shape
    if perfetto.has_timeline(run):
        assert_perfetto_keeps_every_slice(json.loads(perfetto.to_trace(run))["traceEvents"], figures.slices(run))


def test_every_question_can_be_compared_and_those_with_timelines_export_them():
    assert all(hasattr(question.figures, "metrics") for question in catalog.QUESTIONS.values())
    assert all(catalog.QUESTIONS[name].slices for name in ("overlap", "trace"))


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "a;=1", 'a;"=1'])
@pytest.mark.parametrize("separator", ",;")
def test_no_cell_is_a_formula(cell, separator):
    text = spreadsheet.to_csv(pd.DataFrame({cell: [cell]}))
    cells = itertools.chain.from_iterable(csv.reader(io.StringIO(text), delimiter=separator))
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_numbers_stay_numbers():
    assert spreadsheet.to_csv(pd.DataFrame({"a": [-1.5], "b": ["x-1"]})) == "a,b\n-1.5,x-1\n"


def test_a_report_carries_the_warnings_and_no_markup_from_the_run():
    assert "throttled by heat" in report.of_run(sweep(readings=(Reading(throttles=("heat",)),))).html
    page, problems = report.of_run(with_hostile_names())
    assert not problems and "<img src=x" not in page


def test_the_report_command(cli, tmp_path):
    path = ONE_OF_EACH["overlap"]
    assert cli("report", path, "-o", tmp_path / "report.html") == (0, "", "")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").startswith("<!doctype html>")
    assert json.loads(cli("report", path.stem, "--perfetto")[1])["traceEvents"]
    assert cli("report", "sweep-square-h100", "--csv")[1].startswith("kernel,dtype,m,n,k")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.json", "No such file"),
        ("missing", "there is no run"),
        ("sweep-square-h100 --perfetto", "no timeline"),
        ("sweep-square-h100 --perfetto --csv", "choose one"),
        ("sweep-square-h100 -o missing/report.html", "No such file"),
        ("run.json -o run.json", "would replace"),
    ],
)
def test_bad_input_to_report_exits_2(cli, arguments, cause):
    status, _, err = cli("report", *arguments.split())
    assert status == 2 and cause in err
