"""Keeping, links, the Runs page and the user's own shapes."""

import shlex

import pytest

from gemmscope import catalog, kept, store
from gemmscope.model.shapes import FileSource
from tests.dashboard.driving import button, jobs, open_page, settle, verdict, words
from tests.runs.examples import HOSTILE, every_question, sweep, with_hostile_names

OWN = {"view": "Own shapes"}


@every_question
def test_a_link_opens_that_run_and_measures_nothing(path, fake_gpu):
    run = store.load(path)
    app = open_page("runs", run=kept.keep(run))
    assert verdict(app) == catalog.figures_for(run).verdict(run)
    assert not jobs(app) and not app.error


@pytest.mark.parametrize("run_id", ["gone", "../../data/runs/sweep-square-h100", HOSTILE])
def test_a_link_to_no_run_says_so(run_id, fake_gpu):
    app = open_page("throughput", run=run_id)
    assert "This link does not open" in words(app.error) and not jobs(app)


def test_a_run_that_contradicts_itself_still_offers_its_file():
    run = with_hostile_names()
    result = run.results[0].model_copy(update={"timing": run.results[0].padded[0]})
    app = open_page("runs", run=kept.keep(run.model_copy(update={"results": (result,)})))
    assert "do not fit together" in words(app.error)
    assert "Run (JSON)" in [each.label for each in app.get("download_button")]


def test_only_runs_that_the_user_asks_for_are_kept(fake_gpu):
    app = open_page("throughput")
    assert verdict(app) and kept.entries() == []
    settle(button(app, "Keep").click().run())
    (entry,) = kept.entries()
    assert app.code[-1].value.endswith(f"/throughput?run={entry.id}")
    app.radio(key="l2").set_value("cold").run()
    settle(button(settle(app), "Run").click().run())
    assert ["--cold" in entry.command for entry in kept.entries()].count(True) == 1


def test_a_folder_that_cannot_be_written_costs_only_the_keeping(fake_gpu, user_data_dir):
    user_data_dir.write_text("a file in the folder's place")
    app = settle(button(open_page("throughput"), "Run").click().run())
    assert verdict(app) and "could not be kept" in words(app.warning)
    assert "cannot list" in words(open_page("runs").error)


def test_the_list_shows_good_runs_beside_damaged_ones():
    kept.keep(sweep(name="monday"))
    (kept.folder() / "bad.json").write_text("{")
    app = open_page("runs")
    assert app.dataframe[0].value["name"].tolist() == ["monday"]
    assert "cannot open bad.json" in words(app.warning)
    button(app, "Delete this file for good").click().run()
    assert len(kept.entries()) == 1


def test_the_url_holds_a_comparison_and_its_command_repeats_it(cli):
    a, b = kept.keep(sweep()), kept.keep(sweep((50, 190, 300)))
    app = open_page("runs", a=a, b=b, noise="6")
    assert "worse at 1 and inside the noise at 2" in verdict(app)
    status, out, _ = cli(*shlex.split(app.code[-1].value)[1:])
    assert status == 1 and out.startswith(verdict(app))


def test_the_url_holds_a_preset(fake_gpu):
    app = open_page("throughput", **OWN, preset="bert-base", tokens="512")
    assert "Padding N to 30528" in verdict(app)
    assert app.code[0].value == "gemmscope shapes --preset bert-base --tokens 512"


def test_pasted_shapes_are_shown_and_then_measured(fake_gpu):
    app = open_page("throughput", **OWN, origin="Paste", column_major="true")
    assert not jobs(app)
    settle(app.text_area[0].set_value("m\tn\tk\n1001\t512\t64\n1\tx\t1").run())
    assert app.dataframe[0].value[["m", "n"]].to_numpy().tolist() == [[512, 1001]]
    assert app.dataframe[1].value["why"][0].startswith("n is 'x'")
    assert "Padding N to 1008" in verdict(app)
    assert jobs(app)[0].spec.source == FileSource(file="shapes.csv")
    app.text_area[0].set_value("no table").run()
    assert "columns named M, N and K" in words(app.error) and not verdict(app)
    assert "cannot read the pasted text" in words(app.error)


def test_shapes_are_read_without_a_gpu(no_gpu):
    app = open_page("throughput", **OWN, origin="Paste")
    app.text_area[0].set_value("m,n,k\n1,2,3").run()
    assert app.dataframe[0].value["k"].tolist() == [3] and not app.exception
    assert "an example, of other shapes" in words(app.warning)
