import re

import pytest

from gemmscope.core.conditions import Reading
from gemmscope.core.run import Failure
from gemmscope.program.trace.spec import Function, LaunchConfig
from gemmscope.questions.compare import figures, matching, text
from gemmscope.questions.modes.spec import ModesSpec
from gemmscope.questions.overlap.spec import OverlapSpec, StreamSpec
from gemmscope.runs import store
from tests.example_runs import RELEASED, every_recorded_run, sweep, with_hostile_names
from tests.fakes import made_up, overlap, traces


@pytest.fixture
def compare(cli, tmp_path):
    def call(a, b, *flags):
        store.save(a, tmp_path / "a.json")
        store.save(b, tmp_path / "b.json")
        return cli("compare", tmp_path / "a.json", tmp_path / "b.json", *flags)

    return call


def test_each_difference_is_inside_or_outside_the_noise():
    comparison = matching.compare(sweep((100, 200, 300)), sweep((90, 202, 360, 400)))
    assert figures.table(comparison)[["at", "change_percent", "outcome"]].to_numpy().tolist() == [
        ["2048", -10, "worse"],
        ["4096", 1, "inside the noise"],
        ["8192", 20, "better"],
    ]
    verdict = text.verdict(comparison)
    assert verdict.startswith("FAIL: B is worse than A at 1 of 3 points.")
    assert "loss is a fall of 10.0% ± 2.3% in TFLOP/s, for cuBLAS f16" in verdict
    assert "gain is a rise of 20.0%" in verdict and "Only B has 1 further point" in verdict


@pytest.mark.parametrize(("version", "rate", "said"), [("2.0", 50, True), ("1.0", 50, False), ("2.0", 100, False)])
def test_a_change_between_versions_is_not_laid_on_the_gpu(version, rate, said):
    a, b = (made_up.conditions(versions={"gemmscope": number}) for number in ("1.0", version))
    verdict = text.verdict(matching.compare(sweep((100,), conditions=a), sweep((rate,), conditions=b)))
    assert ("A is from gemmscope 1.0 and B from 2.0" in verdict) == said == ("from the code" in verdict)


def test_scattered_samples_widen_the_noise():
    (difference,) = matching.compare(sweep((100,), spread=0.05), sweep((90,))).differences
    assert difference.outcome == "inside the noise" and difference.noise > 0.1


@pytest.mark.parametrize(
    ("rates", "flags", "status"),
    [
        ((100, 199, 300), [], 0),
        ((150, 200, 300), [], 0),
        ((150, 190, 300), [], 1),
        ((100, 190, 300), ["--noise", 6], 0),
    ],
)
def test_the_exit_status_says_whether_b_is_worse(compare, rates, flags, status):
    assert compare(sweep(), sweep(rates), *flags)[0] == status


def test_what_differs_in_the_conditions_is_named(compare, tmp_path):
    newer = made_up.conditions(driver="9\x1b[2J", environment={"NVIDIA_TF32_OVERRIDE": "0"})
    _, out, _ = compare(sweep(), sweep(conditions=newer), "-o", tmp_path / "report.html")
    assert "driver: 1.2.3 → 9[2J" in out and "NVIDIA_TF32_OVERRIDE: not set → 0" in out and "SMs:" not in out
    assert "NVIDIA_TF32_OVERRIDE" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "The conditions are the same." in compare(sweep(), sweep())[1]


@pytest.mark.parametrize(
    ("other", "flags", "cause"),
    [
        (with_hostile_names(), [], "one command"),
        (sweep((1,)).model_copy(update={"results": ()}), [], "nothing in common"),
        (sweep((1,)), ["--noise", "nan"], "noise"),
    ],
    ids=range(3),
)
def test_runs_that_cannot_be_compared_exit_2(compare, other, flags, cause):
    status, _, err = compare(sweep(), other, *flags)
    assert status == 2 and cause in err


def test_a_chart_says_which_run_a_warning_is_about():
    busy = sweep(name="today", readings=(Reading(contended=True),))
    for chart in figures.summary(matching.compare(sweep(), busy)).figures().values():
        footer = next(note.text for note in chart.layout.annotations if note.name == "footer")
        assert "A: Test card" in footer and "Warning: B (today): Another process was busy" in footer


def test_an_overlap_that_is_slower_all_round_is_worse():
    streams = StreamSpec.parse("wgmma:f16:4096"), StreamSpec.parse("simt:f32:4096")
    before = overlap.result(streams)
    slower = tuple(stream.model_copy(update={"alone_us": made_up.samples(120)}) for stream in before.streams)
    a, b = (
        made_up.run(OverlapSpec(streams=streams), [overlap])
        for overlap in (before, before.model_copy(update={"streams": slower}))
    )
    assert [difference.outcome for difference in matching.compare(a, b).differences] == [
        "inside the noise",
        "worse",
        "worse",
    ]


@every_recorded_run
def test_a_recorded_run_equals_itself(path):
    comparison = matching.compare(store.load(path), store.load(path))
    assert "no measurable difference" in text.verdict(comparison)
    assert len(figures.summary(comparison).figures()) >= 2 and figures.conditions_table(comparison).empty


def test_a_box_whose_measurements_fail_does_not_pass(compare):
    failing = sweep((100,)).model_copy(update={"failures": (Failure(subject="x", message="wrong result"),)})
    status, out, _ = compare(sweep((100, 200)), failing)
    assert status == 1 and out.startswith("FAIL: B has 1 failed measurement (x) and lacks 1 point")


def test_a_box_that_was_not_measured_to_the_end_does_not_pass(compare):
    status, out, _ = compare(sweep(), sweep((100,), complete=False))
    assert status == 1 and out.startswith("FAIL: B is unfinished and lacks 2 points")


def test_a_lower_clock_and_power_limit_are_named_with_both_runs(compare):
    before = sweep(name="last week", readings=(Reading(clock_mhz=1980, power_limit_w=700),))
    _, out, _ = compare(before, sweep(minute=5, readings=(Reading(clock_mhz=1410, power_limit_w=400), Reading())))
    assert "median clock read: 1,980 MHz → 1,410 MHz" in out and "power limit: 700 W → 400 W" in out
    assert re.search(r"A: last week · Test card.*2026-01-02 00:00 UTC\nB: Test card.*00:05 UTC", out)


def test_a_slower_large_gemm_is_worse_even_if_the_waits_are_the_same():
    before = store.loads(RELEASED["released-0.1.0/urgent-f16-gemm.json"])
    slower = tuple(
        batch.model_copy(update={"large_alone_us": tuple(1.2 * time for time in batch.large_alone_us)})
        for batch in before.results
    )
    (worse,) = matching.compare(before, before.model_copy(update={"results": slower})).having("worse")
    assert worse.change == pytest.approx(0.2) and worse.x == "alone"


def test_a_report_that_is_named_like_a_table_says_what_it_holds(compare, tmp_path):
    assert "holds HTML" in compare(sweep(), sweep(), "-o", tmp_path / "changes.csv")[2]
    assert compare(sweep(), sweep(), "-o", tmp_path / "changes.html")[2] == ""


def test_half_the_repeats_in_the_same_time_is_worse():
    fast = store.loads(RELEASED["released-0.1.0/arrange-f64-f32-small.json"])
    halved = re.sub(rb'"repeat":(\d\d+)', lambda match: b'"repeat":%d' % (int(match[1]) // 2), store.dumps(fast))
    changes = [difference.change for difference in matching.compare(fast, store.loads(halved)).differences]
    assert changes == pytest.approx([-0.5] * len(changes), abs=0.03)


def test_modes_of_another_layout_have_nothing_in_common(compare):
    runs = [
        made_up.run(ModesSpec(gemm=timing.gemm), [timing])
        for timing in (made_up.timing("cublas:f64:64", 60), made_up.timing("cublas:f64:64:layout=NN", 30))
    ]
    status, _, err = compare(*runs)
    assert status == 2 and "nothing in common" in err


def test_one_sample_claims_no_interval():
    trace = store.loads(RELEASED["released-0.1.0/trace-contraction.json"])
    chart = figures.summary(matching.compare(trace, trace)).figures()["changes"].to_json()
    assert "the noise is not measured" in chart and "95%" not in chart


@pytest.mark.parametrize("measured", [0, 2])
def test_a_point_that_b_refused_fails_by_name(compare, measured):
    refusal = Failure(subject="cublas:f16:8192", message="the GPU is out of memory", refused=True)
    b = sweep().model_copy(update={"results": sweep().results[:measured], "failures": (refusal,)})
    status, out, _ = compare(sweep(), b)
    assert status == 1 and re.match(r"FAIL: B lacks .* at 8192\)", out) and "8192: the GPU is out of memory" in out
    assert ",8192,TFLOP/s,300.0,,,,missing" in compare(sweep(), b, "--csv")[1]


def test_further_points_of_b_pass(compare):
    status, out, _ = compare(sweep((100, 200)), sweep())
    assert status == 0 and out.startswith("PASS")


def test_a_gpu_that_is_a_little_slower_everywhere_fails(compare):
    status, out, _ = compare(sweep(), sweep((97.8, 195.6, 293.4)))
    assert status == 1 and out.startswith("FAIL: B is 2.2% slower than A overall.")


def traced(times_us, **changes):
    """The names differ only in the middle, which a label leaves out."""
    names = [f"{'long_' * 10}{number}{'_name' * 10}" for number in range(len(times_us))]
    kernels = {
        "functions": [Function(name=name, registers=32) for name in names],
        "shapes": [LaunchConfig(index, (1, 1, 1), (32, 1, 1), 0) for index in range(len(names))],
        "shape": range(len(names)),
    }
    return traces.run([("no", 0, 0, time) for time in times_us], **kernels, **changes)


def test_a_trace_is_compared_on_every_kernel():
    comparison = matching.compare(traced([1000] * 30 + [2]), traced([1000] * 30 + [8]))
    assert [(point.a, point.b) for point in comparison.having("worse")] == [([2], [8])]
    assert len(comparison.differences) == 32


def test_a_kernel_that_is_no_longer_launched_passes_but_a_program_that_failed_does_not():
    assert matching.compare(traced([100, 50]), traced([100])).passes
    crashed = matching.compare(traced([100, 50]), traced([100], ending="exit status 1"))
    assert text.verdict(crashed).startswith("FAIL: B traced a program that failed (exit status 1).")


@pytest.mark.parametrize(("stream", "passes"), [(0, False), (1, True)])
def test_a_kernel_beside_another_stream_has_more_noise(stream, passes):
    start = 0 if stream else 1000
    a, b = (traces.run([("yes", 0, 0, 1000), ("no", stream, start, start + time)]) for time in (100, 140))
    assert matching.compare(a, b).passes == passes


def test_each_of_seven_series_has_its_own_colour():
    from gemmscope.questions.compare import figures as comparison

    runs = (store.recorded("sweep")[f"sweep-square-{gpu}"] for gpu in ("h100", "h200"))
    curves = comparison.summary(matching.compare(*runs)).figures()["overlay-1"].data
    assert len({curve.line.color for curve in curves if curve.legendgroup}) == 7


@pytest.mark.parametrize("command", [["report", "gemm-cublas"], ["compare", "gemm-cublas", "gemm-cublas"]])
def test_no_html_is_written_under_a_pictures_name(cli, tmp_path, command):
    status, _, err = cli(*command, "-o", tmp_path / "team.png")
    assert status == 2 and "Save image" in err and not (tmp_path / "team.png").exists()
