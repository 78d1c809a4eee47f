import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmscope.core import intervals
from gemmscope.core.conditions import MOST_LAUNCHES
from gemmscope.core.gemm import Gemm
from gemmscope.measuring import stream_specs
from gemmscope.questions.overlap import speedup_curve
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.spec import Bar, OverlapSpec, StreamSpec
from tests.fakes import made_up
from tests.fakes.overlap import result

PAIR = (StreamSpec.parse("wgmma:f16:1024"), StreamSpec.parse("simt:f32:1024"))
tracks = st.lists(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted).map(tuple)), max_size=5)


@given(tracks)
def test_overlap_agrees_with_counting_tick_by_tick(tracks):
    def busy(spans, tick):
        return any(start <= tick < end for start, end in spans)

    spans = intervals.overlapped(tracks)
    expected = [tick for tick in range(31) if sum(busy(track, tick) for track in tracks) >= 2]
    assert [tick for tick in range(31) if busy(spans, tick)] == expected
    assert intervals.length(spans) == len(expected)


@pytest.mark.parametrize(
    ("together_us", "fastest_us", "answer", "speedup"),
    [
        (150, None, "pay", "1.33"),
        (194, None, "gain too little to pay", "1.03"),
        (200.3, None, "gain nothing", "1.00"),
        (250, None, "are slower than one", "0.80"),
        (150, 120, "do not pay with these kernels", "1.33"),
    ],
)
def test_verdict(together_us, fastest_us, answer, speedup):
    verdict = overlap.verdict(result(PAIR, concurrent_us=together_us, fastest_us=fastest_us))
    assert verdict.startswith(f"Two streams {answer}: ")
    assert f"overlap for 33% of the run, at {speedup}× ± 0.01 the speed of running back to back." in verdict
    assert ("That is 0.80× ± 0.01 the speed of cuBLAS" in verdict) == bool(fastest_us)


@pytest.mark.parametrize(("eager_us", "launch_bound"), [(198, True), (170, True), (153, False)])
def test_a_gain_that_a_python_loop_loses_is_said_with_the_remedy(eager_us, launch_bound):
    eager = {"eager_serial_us": (200.0,) * 3, "eager_concurrent_us": (float(eager_us),) * 3}
    verdict = overlap.verdict(result(PAIR, concurrent_us=150).model_copy(update=eager))
    assert (f"From a Python loop it is {200 / eager_us:.2f}×" in verdict) == launch_bound
    assert verdict.startswith("Two streams pay when launched from a CUDA graph") == launch_bound


def test_a_loop_that_keeps_most_of_a_large_gain_needs_no_graph():
    eager = {"eager_serial_us": (200.0,) * 3, "eager_concurrent_us": (115.0,) * 3}
    verdict = overlap.verdict(result(PAIR, concurrent_us=100).model_copy(update=eager))
    assert "graph" not in verdict and "from a Python loop, the speed-up is 1.74×" in verdict


def test_event_brackets_are_not_called_overlap():
    assert "queued or running together for 33%" in overlap.verdict(result(PAIR, source="events"))


@pytest.mark.parametrize(
    ("times_us", "start"),
    [
        ((120, 150, 200), "Overlap pays up to 512³ and no longer at 1024³. The best speed-up is 1.67×"),
        ((200, 150, 200), "Overlap pays only at 512³"),
        ((200, 200, 210), "Overlap pays at no size from 256³ to 1024³"),
        ((150, 150, 150), "Overlap pays at every size"),
    ],
)
def test_the_curve_says_where_overlap_pays(times_us, start):
    scales = zip((0.25, 0.5, 1), times_us, strict=True)
    results = [
        result([stream_specs.scaled(stream, scale) for stream in PAIR], concurrent_us=time) for scale, time in scales
    ]
    assert overlap.curve_verdict(results).startswith(start)


@pytest.mark.parametrize(
    ("times_us", "repeats"),
    [((180, 2900), [16, 1]), ((5, 10), [60, 30]), ((2000, 3000), [3, 2]), ((1e5, 1.2e5), [1, 1])],
)
def test_matched_streams_are_about_equally_long(times_us, repeats):
    assert stream_specs.matched_repeats(times_us, [1, 1], [1, 1]) == repeats


@given(st.lists(st.tuples(st.floats(1, 1e6), st.integers(1, 512), st.integers(1, 9)), min_size=2, max_size=8))
def test_matching_never_asks_for_more_launches_than_can_be_queued_ahead(streams):
    times_us, asked, launches = zip(*streams, strict=True)
    repeats = stream_specs.matched_repeats(times_us, asked, launches)
    assert min(repeats) >= 1
    assert sum(repeat * count for repeat, count in zip(repeats, launches, strict=True)) <= MOST_LAUNCHES


def test_rivals_do_the_same_work_without_limits():
    def names(notation):
        return [str(gemm) for gemm in stream_specs.rivals(Gemm.parse(notation), (9, 0))]

    assert names("simt:f64:64:sms=8") == ["simt:f64:64", "cublas:f64:64", "mma:f64:64"]
    assert names("cublas:tf32:64") == ["cublas:f32:64:mode=tf32"]


def test_the_gaps_between_launches_are_measured_against_the_untraced_time():
    measured = result([StreamSpec.parse("cublas:f16:64")] * 2).model_copy(update={"serial_us": (250.0,) * 3})
    assert overlap.idle_share(measured) == pytest.approx(0.2)


def test_a_curve_that_gains_only_over_slow_kernels_says_so():
    slow = result([StreamSpec.parse("simt:f64:64")] * 2, concurrent_us=100, fastest_us=80)
    assert overlap.curve_verdict([slow, slow]).endswith("but only 0.80× over the fastest kernels.")


def test_a_curve_ends_where_a_dimension_would_pass_its_limit():
    assert stream_specs.curve_scales(PAIR) == [1 / 16, 1 / 8, 1 / 4, 1 / 2, 2, 4]
    assert stream_specs.curve_scales([StreamSpec.parse(f"cublas:f16:1x1x{2**29}")] * 2)[-1] == 2


def test_a_curve_names_the_sizes_that_gain_and_still_do_not_pay():
    small = result([StreamSpec.parse("simt:f64:64")] * 2, concurrent_us=100, fastest_us=80)
    verdict = overlap.curve_verdict([small, result(PAIR, concurrent_us=150)])
    assert verdict.endswith("At 64³, faster kernels on one stream do as well as these overlapped.")


@pytest.mark.parametrize(("gemm", "copy", "share"), [((0, 100), (10, 12), "100%"), ((10, 13), (0, 100), "3%")])
def test_the_verdict_gives_the_share_of_the_copy_that_is_hidden(gemm, copy, share):
    bars = Bar(0, 0, *gemm), Bar(1, 0, *copy)
    measured = result([PAIR[0], StreamSpec.parse("h2d:1MiB")], concurrent_us=199)
    verdict = overlap.verdict(measured.model_copy(update={"concurrent": bars}))
    assert verdict.endswith(f"The other work hides {share} of the time spent copying.")


@pytest.mark.parametrize(("copy", "source"), [("d2d:1MiB", "cupti"), ("h2d:1MiB", "events")])
def test_where_bars_overstate_it_a_copy_is_hidden_by_the_time_saved(copy, source):
    measured = result([PAIR[0], StreamSpec.parse(copy)], concurrent_us=190, source=source)
    assert overlap.hidden_share(measured) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("times_us", "start"),
    [
        ((150, 150, 150), "Overlap pays at every size measured (64³, 128³ and 1024³)."),
        ((200, 200, 200), "Overlap pays at no size measured (64³, 128³ and 1024³)."),
        ((150, 150, 200), "Overlap pays at 64³ and 128³ and not at 1024³, the only sizes measured."),
    ],
)
def test_a_stopped_curve_claims_no_size_that_it_skipped(times_us, start):
    results = [
        result([stream_specs.scaled(stream, scale) for stream in PAIR], scale=scale, concurrent_us=time)
        for scale, time in zip((1 / 16, 1 / 8, 1), times_us, strict=True)
    ]
    assert overlap.curve_verdict(results).startswith(start)
    line = speedup_curve.chart(made_up.run(OverlapSpec(streams=PAIR, curve=True), results[::-1])).data[0]
    assert [size and round(size) for size in line.x] == [64, 128, None, 1024]
