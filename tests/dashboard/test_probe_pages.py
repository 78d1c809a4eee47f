"""The Pipes and Shuffle pages."""

import pytest

from tests.dashboard.driving import (
    control,
    jobs,
    open_page,
    sent_to,
    settle,
    verdict,
    words,
)


def footer(app):
    return sent_to(app, "charts")["charts"][0]["notes"]


def test_pipes_measures_each_part_by_itself(fake_gpu):
    app = open_page("pipes")
    assert verdict(app).startswith("The tensor core is pipelined")
    settle(control(app, "part").set_value("pairs").run())
    assert "DMMA + DFMA share a pipe" in verdict(app)
    control(app, "pairs").set_value(["ffma"]).run()
    assert "at least two" in words(app.error)
    control(app, "pairs").set_value([]).run()
    assert "at least one" in words(app.error)


def test_the_fma_slider_moves_the_mark_without_measuring_again(fake_gpu):
    app = open_page("pipes", part="mix", mma="dmma", fma="dfma")
    [job] = jobs(app)
    assert job.run.command == "gemmscope pipes mix dmma dfma"
    control(app, "fmas").set_value(32).run()
    assert "At the mark, 32 per MMA" in footer(app)
    assert jobs(app) == [job]


def test_shuffle_takes_its_permutation_and_its_mark_from_the_url(fake_gpu):
    app = open_page("shuffle", permutation="random", axis="rows", seed="3", mma_warps="7", tab="mix")
    assert jobs(app)[0].run.command == "gemmscope shuffle random --axis rows --seed 3"
    assert "At the mark, 7 of 8 warps" in footer(app)
    control(app, "mma_warps").set_value(0).run()
    assert "At the mark, 0 of 8 warps: 85.3 with f16 MMA" in footer(app)


@pytest.mark.parametrize(
    ("page", "query", "command"),
    [
        ("pipes", {"part": "mix", "mma": "x);", "fmas": "9999"}, "gemmscope pipes mix"),
        (
            "shuffle",
            {"permutation": "random", "seed": "-1", "axis": "..", "mma_warps": "99"},
            "gemmscope shuffle random",
        ),
    ],
)
def test_bad_values_in_the_url_give_way_to_the_defaults(fake_gpu, page, query, command):
    assert jobs(open_page(page, **query))[0].run.command == command


@pytest.mark.parametrize(
    ("page", "query", "finding"),
    [
        ("pipes", {}, "The tensor core is pipelined"),
        ("pipes", {"part": "mix"}, "beside HMMA"),
        ("pipes", {"part": "mix", "recorded": "dmma + dfma"}, "No DFMA comes free"),
        ("pipes", {"part": "pairs"}, "HMMA + FFMA run on separate pipes"),
        ("shuffle", {}, "For reversing columns"),
        ("shuffle", {"permutation": "transpose"}, "For transposing"),
    ],
)
def test_without_a_gpu_the_pages_open_on_recorded_runs(no_gpu, page, query, finding):
    app = open_page(page, **query)
    assert "Recorded on" in words(app.markdown)
    assert finding in verdict(app)
    # A probe that fills the tensor cores can reach the power limit, and its recording then says so.
    assert not [warning.value for warning in app.warning if "throttled by its power limit" not in warning.value]
