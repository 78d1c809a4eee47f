"""Keeping, links, the Runs page and the user's own shapes."""

import json
import shlex
from datetime import timedelta

import pytest

from gemmscope import catalog
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.program.shapes.spec import FileSource
from gemmscope.runs import saved, store
from tests.dashboard.driving import (
    address,
    button,
    command,
    control,
    jobs,
    open_page,
    settle,
    verdict,
    words,
)
from tests.example_runs import HOSTILE, every_question, sweep, with_hostile_names

OWN = {"view": "Own shapes"}


@every_question
def test_a_link_opens_that_run_and_measures_nothing(path, fake_gpu):
    run = store.load(path)
    app = open_page("runs", run=saved.keep(run))
    assert verdict(app) == catalog.figures_for(run).verdict(run)
    assert not jobs(app) and not app.error


@pytest.mark.parametrize("run_id", ["gone", "../../data/runs/sweep-square-h100", HOSTILE])
def test_a_link_to_no_run_says_so(run_id, fake_gpu):
    app = open_page("throughput", run=run_id)
    assert "This link does not open" in words(app.error) and not jobs(app)


def test_a_run_that_contradicts_itself_still_offers_its_file():
    run = with_hostile_names()
    result = run.results[0].model_copy(update={"timing": run.results[0].padded[0]})
    app = open_page("runs", run=saved.keep(run.model_copy(update={"results": (result,)})))
    assert "Unless the file was edited" in words(app.error)
    assert "Run (JSON)" in [offered.label for offered in app.button]


def test_only_runs_that_the_user_asks_for_are_saved(fake_gpu):
    app = open_page("throughput")
    assert verdict(app) and saved.entries() == []
    settle(button(app, "Save to Runs, and get a link").click().run())
    (entry,) = saved.entries()
    assert app.code[-1].value.endswith(f"/throughput?run={entry.id}")
    control(app, "l2").set_value("cold").run()
    settle(button(settle(app), "Run").click().run())
    assert ["--cold" in entry.command for entry in saved.entries()].count(True) == 1


def test_a_folder_that_cannot_be_written_costs_only_the_keeping(fake_gpu, user_data_dir):
    user_data_dir.write_text("a file in the folder's place")
    app = settle(button(open_page("throughput"), "Run").click().run())
    assert verdict(app) and "is not saved" in words(app.warning)
    assert "cannot list" in words(open_page("runs").warning)


def test_the_list_shows_good_runs_beside_damaged_ones():
    saved.keep(sweep(name="monday"))
    (saved.folder() / "bad.json").write_text("{")
    app = open_page("runs")
    assert app.dataframe[0].value["Name"].tolist() == ["monday"]
    assert "cannot open bad.json" in words(app.warning)
    button(app, "Delete this file for good").click().run()
    assert len(saved.entries()) == 1


def test_the_url_holds_a_comparison_and_its_command_repeats_it(cli):
    a, b = saved.keep(sweep()), saved.keep(sweep((50, 190, 300)))
    app = open_page("runs", a=a, b=b, noise="6")
    assert "worse than A at 1 of 3" in verdict(app)
    status, out, _ = cli(*shlex.split(command(app))[1:])
    assert status == 1 and out.startswith(verdict(app))


def test_two_runs_with_one_label_can_be_compared():
    a, b = saved.keep(sweep(name="same")), saved.keep(sweep((50, 190, 300), name="same"))
    app = open_page("runs", a=a, b=a)
    assert len(set(control(app, "b").options)) == len(control(app, "b").options)
    assert command(control(app, "b").set_value(b).run()) == f"gemmscope compare {a} {b}"


def test_a_run_in_two_files_is_listed_once():
    run_id = saved.keep(sweep())
    store.save(saved.load(run_id), saved.folder() / "copy.json")
    saved.keep(store.recorded("sweep")["sweep-square-h100"])
    assert len(open_page("runs").dataframe[0].value) == 2
    listed = control(open_page("runs", view="compare"), "a").options
    assert len(listed) == 1 + len(saved.entries(RECORDED_DIR))


def test_the_example_comparison_says_that_it_is_recorded():
    assert "Recorded example: A on NVIDIA H100" in words(open_page("runs").markdown)


def test_own_shapes_opens_on_a_presets_result(fake_gpu):
    assert "lm_head" in verdict(open_page("throughput", **OWN))


def test_the_url_holds_a_preset(fake_gpu):
    app = open_page("throughput", **OWN, preset="bert-base", tokens="512")
    assert "Padding N to 30528" in verdict(app)
    assert command(app) == "gemmscope shapes --preset bert-base --tokens 512"


def test_pasted_shapes_are_shown_and_then_measured(fake_gpu):
    app = open_page("throughput", **OWN, origin="Paste", column_major="true")
    assert not jobs(app)
    settle(app.text_area[0].set_value("m\tn\tk\n1001\t512\t64\n1\tx\t1").run())
    assert app.dataframe[0].value[["m", "n"]].to_numpy().tolist() == [[512, 1001]]
    assert app.dataframe[1].value["Why"][0].startswith("n is 'x'")
    assert "Padding N to 1008" in verdict(app)
    assert jobs(app)[0].spec.source == FileSource(file="shapes.csv")
    app.text_area[0].set_value("no table").run()
    assert "columns named M, N and K" in words(app.error) and not verdict(app)
    assert "cannot read the pasted text" in words(app.error)


def test_shapes_are_read_without_a_gpu(no_gpu):
    app = open_page("throughput", **OWN, origin="Paste")
    app.text_area[0].set_value("m,n,k\n1,2,3").run()
    assert app.dataframe[0].value["k"].tolist() == [3] and not app.exception
    assert "measuring them takes a GPU" in words(app.info) and not verdict(app)


def tick(app, *rows):
    key = next(key for key in app.session_state if key.startswith("saved-"))
    app.session_state[key] = {"selection": {"rows": [*rows]}}
    return app


def test_three_runs_are_compared_against_their_median(cli):
    ids = [saved.keep(sweep(rates, minute=at)) for at, rates in enumerate([(100, 200, 300)] * 2 + [(50, 100, 150)])]
    app = tick(open_page("runs"), 0, 1, 2).run()
    button(tick(app, 0, 1, 2), "Compare").click().run()
    assert command(app) == f"gemmscope compare {' '.join(ids)}" and verdict(app).startswith("FAIL: 1 of 3 runs")
    assert cli("compare", *ids)[1].startswith(verdict(app))
    assert verdict(open_page("runs", **address(app))) == verdict(app)


def test_the_start_of_a_label_tells_repeats_apart():
    first = sweep()
    saved.keep(first)
    saved.keep(first.model_copy(update={"created": first.created + timedelta(seconds=5)}))
    one, other = control(open_page("runs", view="compare"), "a").options[:2]
    assert one[:20] != other[:20]


def test_the_column_of_names_widens_for_a_new_name():
    run_id = saved.keep(sweep())
    app = open_page("runs")
    before = json.loads(app.dataframe[0].proto.columns)["Name"]["width"]
    saved.rename(run_id, "before the driver was upgraded")
    assert json.loads(app.run().dataframe[0].proto.columns)["Name"]["width"] > before + 150


def test_deleting_a_run_deletes_every_file_that_holds_it():
    store.save(saved.load(saved.keep(sweep())), saved.folder() / "copy.json")
    other = saved.keep(sweep((1, 2, 3), minute=-1))
    app = tick(open_page("runs"), 0).run()
    button(tick(app, 0), "Delete 1 run for good").click().run()
    assert [entry.id for entry in saved.entries()] == [other]
