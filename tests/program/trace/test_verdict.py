import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmscope.core import intervals
from gemmscope.core.base import Refusal
from gemmscope.program.trace import figures, frames
from gemmscope.program.trace.spec import Stream
from gemmscope.program.trace.view import busy_shares, view
from gemmscope.runs import store
from tests.fakes import traces

PAIR = [("yes", 0, 0, 300), ("no", 1, 200, 300)]
LAUNCHES = st.lists(
    st.tuples(
        st.sampled_from(list(traces.FUNCTIONS)), st.integers(0, 3), st.integers(0, 5000), st.integers(0, 500)
    ).map(lambda launch: (*launch[:3], launch[2] + launch[3])),
    min_size=1,
    max_size=12,
)


def test_the_verdict_gives_the_share_its_evidence_and_the_overlap():
    assert figures.verdict(traces.run(PAIR)) == (
        "train.py spent 75% of its 400 µs of GPU time in tensor-core kernels (from the SASS). "
        "Its 2 streams overlapped for 33% of the busy time."
    )


@pytest.mark.parametrize(
    ("launches", "changes", "words"),
    [
        ([("no", 0, 0, 1)], {}, "spent none of"),
        ([("no", 0, 0, 1000), ("yes", 0, 1000, 1001)], {}, "spent under 1% of"),
        ([("no", 0, 0, 1), ("unknown", 0, 1, 4)], {}, "75% is unknown"),
        ([("unknown", 0, 0, 1)], {}, "Tensor-core use is unknown for all"),
        ([("no", 0, 0, 1), ("no", 1, 1, 2)], {}, "never overlapped."),
        (PAIR, {"streams": [Stream(0, 7), Stream(1, 8)]}, "never overlapped on one GPU"),
        (PAIR, {"dropped": 1200}, "Incomplete: 1,200 kernel records dropped"),
        (PAIR, {"taken_over": True}, "another profiler took CUPTI"),
        (PAIR, {"ending": "KeyError"}, "It ended with KeyError"),
    ],
)
def test_the_verdict_hides_nothing(launches, changes, words):
    assert words in figures.verdict(traces.run(launches, **changes))


@settings(deadline=None, max_examples=20)
@given(LAUNCHES)
def test_overlap_agrees_with_the_plain_interval_arithmetic(launches):
    tracks = [[(start, end) for _, on, start, end in launches if on == stream] for stream in range(4)]
    found = frames.overlapped(traces.trace(launches))
    assert list(map(tuple, found.tolist())) == intervals.overlapped(tracks)


@settings(deadline=None, max_examples=20)
@given(LAUNCHES)
def test_cutting_gaps_and_summing_steps_lose_no_kernel_time(launches):
    trace = traces.trace(launches)
    shown = view(trace)
    busy = intervals.length(intervals.merged(launch[2:] for launch in launches))
    edges = np.linspace(0, shown.span_us, 51)
    shares = np.sum(list(busy_shares(shown.launches, edges).values()), axis=0)
    assert shares.max() <= 1 + 1e-9
    assert shares @ np.diff(edges) == pytest.approx(busy, abs=1e-6)
    assert figures.as_text(traces.run(launches))


def test_only_long_gaps_are_cut():
    shown = view(traces.trace([("no", 0, 0, 100), ("no", 0, 1e6, 1e6 + 100), ("no", 0, 1e6 + 105, 1e6 + 200)]))
    assert shown.cuts == "Cut out: 1 gap with no kernel, 1.00 s in all"
    assert shown.span_us == pytest.approx(301.2)
    assert not view(traces.trace(traces.loop(1000))).cuts


def test_a_warm_up_of_many_gaps_is_cut_out_whole():
    loading = [("no", 0, start, start + 10) for start in range(0, 2_000_000, 20_000)]
    steps = [("yes", 0, start, start + 99) for start in range(2_000_000, 2_100_000, 100)]
    trace = traces.trace(loading + steps)
    assert view(trace).cuts == "Cut out: 2.00 s of warm-up, with 1% of the GPU time"
    assert view(trace).span_us == pytest.approx(99_999)
    assert view(trace, cut_idle=False).span_us == pytest.approx(2_099_999)


def test_many_streams_share_the_last_row():
    assert view(traces.trace([("no", stream, 0, 1 + stream) for stream in range(40)])).labels[-2:] == [
        "stream 46",
        "25 other streams",
    ]


@pytest.mark.parametrize("edit", [{"shape": [0, 5]}, {"stream": [0, 2]}, {"start_ns": [0]}, {"duration_ns": [1, -1]}])
def test_an_edited_trace_is_refused(edit):
    content = json.loads(store.dumps(traces.run(PAIR)))
    content["results"][0] |= edit
    with pytest.raises(Refusal, match="damaged"):
        store.loads(json.dumps(content).encode())
