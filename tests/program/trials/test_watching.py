import json

import numpy as np
import pandas as pd
import pytest

from gemmscope.program.annotating import annotate
from gemmscope.program.trace.builder import LAUNCH_CONFIG, Timeline, build
from gemmscope.program.trace.spec import Function
from gemmscope.program.trials import agent, events, reading
from tests.program.trials.running import PROGRAMS, reports, run

pytest.importorskip("torch")
pytestmark = [pytest.mark.torch, pytest.mark.xdist_group("watched")]

WATCHED = PROGRAMS / "watched.py"


def place(comment):
    lines = WATCHED.read_text().splitlines()
    return next(f"watched.py:{number}" for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


@pytest.fixture(scope="module")
def alone():
    return run(None, WATCHED)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    # A variable that the user's shell has must not start a trial.
    return folder, run(folder, WATCHED, **{agent.TRY_VARIABLE: "60"})


def test_the_program_computes_compiles_and_prints_what_it_does_alone(alone, watched):
    _, done = watched
    assert alone.returncode == 0, alone.stderr
    assert (done.returncode, done.stdout, done.stderr) == (0, alone.stdout, alone.stderr)


def test_the_step_is_the_optimizers_and_is_timed(watched):
    folder, _ = watched
    assert events.last(reports(folder), "found")["step"] == f"Adam.step() at {place('step')}"
    assert reading.untraced_step(reports(folder)).steps >= 2


def test_the_programs_own_profiler_works_while_ours_runs(alone, tmp_path):
    assert run(tmp_path, WATCHED, "profile").stdout == f"True\n{alone.stdout}"


def products(folder, pid):
    """A made-up kernel at the end of each profiled matrix product."""
    profile = json.loads(events.profile(folder, pid))
    calls = [event for event in profile["traceEvents"] if event.get("name") in ("aten::mm", "aten::addmm")]
    times = [profile["baseTimeNanoseconds"] + round(1000 * (call["ts"] + call["dur"])) - 20 for call in calls]
    return pd.DataFrame({"launched_ns": times, "thread": [call["tid"] for call in calls]}).sort_values("launched_ns")


@pytest.fixture(scope="module")
def annotated(watched):
    """The kernels of the two profiled steps, of a later step like them, and of one that lacks a kernel."""
    folder, _ = watched
    pid = next(pid for pid, reported in events.by_process(folder).items() if events.last(reported, "found"))
    ends = [end_ns for event in events.of_kind(reports(folder), "steps") for end_ns, _ in event["ends"]]
    profiled = products(folder, pid)
    count = len(profiled) // 2
    later = [
        profiled[:size].assign(launched_ns=ends[step] + 1 + np.arange(size)) for step, size in ((4, count), (5, 3))
    ]
    kernels = pd.concat([profiled, *later]).assign(function=0, gpu=0, stream=0, **dict.fromkeys(LAUNCH_CONFIG, 1))
    kernels = kernels.assign(start_ns=kernels["launched_ns"] + 5, end_ns=kernels["launched_ns"] + 6)
    [timeline] = annotate(folder, [Timeline([Function(name="gemm", registers=1)], kernels, pid=pid)])
    return timeline, count


def test_a_kernel_gets_its_operator_module_and_line_and_a_backward_one_those_of_its_forward_call(annotated):
    timeline, _ = annotated
    found = {(origin.operator, origin.phase, origin.module, origin.line) for origin in timeline.kernels["origin"][:-3]}
    assert found >= {
        ("aten::addmm", "", "first", place("first")),
        ("aten::mm", "", "Net", place("product")),
        ("aten::mm", "backward", "Net", place("product")),
        ("aten::mm", "backward", "last", place("last")),
    }


def test_other_steps_get_only_what_must_be_the_same(annotated):
    timeline, count = annotated
    origins = timeline.kernels["origin"].tolist()
    assert origins[2 * count : 3 * count] == origins[:count]
    assert origins[3 * count :] == [None] * 3


def test_the_trace_marks_which_steps_were_profiled(annotated):
    trace = build([annotated[0]])
    assert [step.kind for step in trace.steps[:6]] == [
        "warm_up",
        "steady",
        "profiled",
        "profiled",
        "disturbed",
        "steady",
    ]
    assert trace.step_name == f"Adam.step() at {place('step')}"


def test_steps_that_only_warm_up_the_main_work_are_not_marked(watched, annotated):
    timeline, _ = annotated
    last_ns = timeline.steps["end_ns"].max()
    replays = timeline.kernels[:1].assign(
        launched_ns=last_ns + 10**11, start_ns=last_ns + 10**11, end_ns=last_ns + 10**12
    )
    kernels = pd.concat([timeline.kernels, replays]).drop(columns="origin")
    assert annotate(watched[0], [Timeline(timeline.functions, kernels, pid=timeline.pid)])[0].steps.empty


def test_a_layer_that_has_only_a_number_is_named_by_its_class():
    import torch

    from gemmscope.program.trials.agent import profiling

    labels = [profiling._label(path, torch.nn.ReLU()) for path in ("0.2", "layers.2.act", "")]
    assert labels == ["0.2:ReLU", "layers.2.act", "ReLU"]
