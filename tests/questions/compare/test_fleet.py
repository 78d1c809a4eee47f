import csv
import io

import pytest

from gemmscope.runs import store
from tests.example_runs import HOSTILE, sweep, with_hostile_names
from tests.fakes import made_up

HEALTHY = [sweep((100 + step / 10, 200, 300 - step / 10)) for step in range(-3, 4)]


@pytest.fixture
def fleet(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(runs, *flags):
        names = [f"node{number}.json" for number in range(len(runs))]
        for name, run in zip(names, runs, strict=True):
            store.save(run, tmp_path / name)
        return cli("compare", *names, *flags)

    return call


def test_equal_gpus_pass(fleet):
    status, out, _ = fleet(HEALTHY)
    assert status == 0 and out.startswith("PASS: none of the 7 runs is slower than their median, at 3 points.")


@pytest.mark.parametrize("place", [0, 40])
def test_the_slow_gpu_among_64_is_named_with_what_is_unusual(fleet, place):
    runs = HEALTHY * 9
    runs.insert(place, sweep((97, 194, 291), conditions=made_up.conditions(driver="0.9")))
    status, out, _ = fleet(runs)
    assert status == 1 and out.startswith(f"FAIL: 1 of 64 runs is an outlier. node{place}.json is 3.0% slower than")
    assert f"node{place}.json: driver is 0.9, against 1.2.3 in most runs" in out
    assert max(map(len, out.split("\n\n")[1].splitlines())) <= 120


def test_a_faster_gpu_fails_nobody_and_a_slow_half_fails(fleet):
    assert fleet([*HEALTHY[:2], sweep((120, 240, 360))])[0] == 0
    assert fleet([*HEALTHY[:2], *[sweep((80, 160, 240))] * 2])[1].startswith("FAIL: 2 of 4 runs are outliers.")


def test_a_gpu_without_results_is_an_outlier(fleet, tmp_path):
    dead = sweep(complete=False).model_copy(update={"results": ()})
    status, out, err = fleet([dead, *HEALTHY[:2]], "--csv", "-o", "fleet.html")
    first = next(csv.DictReader(io.StringIO(out)))
    assert status == 1 and (first["run"], first["result"], first["missing"]) == ("node0.json", "FAIL", "3")
    assert "node0.json is unfinished and lacks 3 points" in err
    assert "node0.json" in (tmp_path / "fleet.html").read_text()


def test_a_run_of_another_command_is_named(fleet):
    status, _, err = fleet([*HEALTHY[:2], with_hostile_names()])
    assert status == 2 and "node2.json of shapes" in err


def test_names_stay_text_in_the_report(fleet, tmp_path):
    assert fleet([with_hostile_names()] * 3, "-o", "fleet.html")[0] == 0
    assert HOSTILE[5:30] not in (tmp_path / "fleet.html").read_text()
