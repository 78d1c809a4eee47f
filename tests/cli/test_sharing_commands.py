"""The streams' controls, arrange and urgent, from the command line to the run file."""

import io

import pandas as pd
import pytest

from gemmscope.core.stream import StreamSpec, launch_order
from gemmscope.questions.urgent import figures as urgent
from gemmscope.runs import store


@pytest.mark.parametrize(
    ("controls", "order"),
    [(["", "", ""], [0, 1, 2]), (["", "", ":order=1"], [2, 0, 1]), ([":order=1:delay=5", "", ""], [1, 2, 0])],
)
def test_launch_order(controls, order):
    assert launch_order([StreamSpec.parse(f"simt:f32:64{keys}") for keys in controls]) == order


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("overlap simt:f32:64:order=3 simt:f32:64", "order runs from 1 to the number of streams, 2"),
        ("overlap simt:f32:64:order=1 simt:f32:64:order=1", "no two have the same"),
        ("overlap simt:f32:64:stream=legacy simt:f32:64:green=8", "does not go with green"),
        ("overlap simt:f32:64:stream=legacy:priority=high simt:f32:64", "no priority to set"),
        ("overlap simt:f32:64:delay=999999999 simt:f32:64", "delay"),
        ("arrange simt:f32:64:priority=high:repeat=2 simt:f32:64", "as simt:f32:64:repeat=2"),
        ("urgent simt:f32:64:sms=8", "set with reserve"),
        ("urgent simt:f32:64 --at 101", "at = 101"),
        ("urgent simt:f32:64 --arrivals 1000000", "arrivals = 1000000"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, line, cause):
    status, _, errors = cli(*line.split())
    assert status == 2 and cause in errors


def test_overlap_says_why_and_saves_the_timestamps(fake_gpu, cli, tmp_path):
    status, output, _ = cli("overlap", "mma:f16:64", "simt:f32:64", "--stamps", "-o", tmp_path / "run.json")
    assert status == 0 and "fits on an SM beside one of mma f16. In-kernel timestamps agree" in output
    assert [stream.count for stream in store.load(tmp_path / "run.json").results[0].stamps.streams] == [528, 528]


def test_arrange_tries_every_family_and_gives_the_command(fake_gpu, cli, tmp_path):
    status, output, _ = cli("arrange", "cublas:f64:64", "cublas:f32:64", "-o", tmp_path / "run.json")
    assert status == 0 and "gemmscope overlap cublas:f64:64:green=64 cublas:f32:64\n" in output
    stages = [heat.stage for heat in store.load(tmp_path / "run.json").results]
    assert stages == ["streams", "priorities", "splits", "slim", "final"]


def test_arrange_goes_on_without_a_family_that_cannot_run(fake_gpu, cli):
    status, output, errors = cli("arrange", "cublas:i8:64", "cublas:f32:64")
    assert status == 0 and "back to back" in output
    assert "small-footprint kernels: gemmscope has no small-footprint i8 kernel" in errors


def test_urgent_gives_each_policy_its_wait_and_cost(fake_gpu, cli):
    status, output, _ = cli("urgent", "simt:f32:4096", "--csv")
    table = pd.read_csv(io.StringIO(output))
    chosen = table[table.arrival == "at 10%"]
    assert status == 0 and list(chosen.policy) == ["equal priority", "high priority", "8 reserved SMs"]
    assert list(chosen.wait_p50_us) == [1300, 300, 0] and list(chosen.large_slowdown) == [1, 1, 1.25]
    assert set(table.arrivals) == {100} and set(chosen.fill_us) == {1.5} and table.large.nunique() == 5
    high = table[(table.arrival == "any moment") & (table.large == "simt:f32:4096")].iloc[1]
    assert (high.wait_p50_us, high.wait_p99_us) == pytest.approx((250, 495), abs=12)


def test_urgent_charts_what_reserved_sms_cost_at_every_size(fake_gpu, cli, tmp_path):
    assert "None" not in cli("urgent", "cublas:f32:4096", "-o", tmp_path / "run.json")[1]
    notes = urgent.summary(store.load(tmp_path / "run.json")).figures()["wait-against-size"].layout.annotations
    texts = [note.text.replace("<br>", " ") for note in notes]
    assert sum(text.startswith("+25.") for text in texts) == 5 and any(
        "large GEMM takes up to 25% longer" in text for text in texts
    )


def test_urgent_goes_on_without_a_split_that_is_refused(fake_gpu, cli):
    status, output, errors = cli("urgent", "cublas:f32:4096", "cublas:f16:64", "--reserve", 7, "--at=-5")
    assert status == 0 and errors.count("the nearest that the driver grants") == 1
    assert output.startswith("Yes: cuBLAS f16 64³, launched 100 µs before cuBLAS f32 4096³ (2.00 ms), waits under 2 µs")
    assert "reserved" not in output
