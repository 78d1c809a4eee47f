"""Hand-made traces."""

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import TensorUse
from gemmscope.program.trace.spec import NO_GEMM, Copy, Function, LaunchConfig, Stream, Trace, TracedGemm, TraceSpec
from tests.fakes import made_up

FUNCTIONS = {
    "yes": Function(
        name="gemm<half>(half*)",
        registers=168,
        library="cuBLAS",
        tensor=TensorUse(answer="yes", evidence="machine code", instructions=("HMMA.16816.F32",)),
    ),
    "no": Function(
        name="add(float*)", registers=16, library="CuPy", tensor=TensorUse(answer="no", evidence="machine code")
    ),
    "unknown": Function(name="nvjet_x", registers=32, unread="its code was loaded before the trace began"),
}


def trace(launches, **changes):
    """Each launch is (answer, stream, start, end), in microseconds."""
    answers, streams, starts, ends = zip(*launches, strict=True)
    used = list(dict.fromkeys(answers))
    fields = {
        "functions": [FUNCTIONS[answer] for answer in used],
        "shapes": [LaunchConfig(index, (4, 1, 1), (128, 1, 1), 0) for index in range(len(used))],
        "streams": [Stream(0, 7 + index) for index in range(max(streams) + 1)],
        "shape": [used.index(answer) for answer in answers],
        "stream": streams,
        "start_ns": [round(1000 * start) for start in starts],
        "duration_ns": [round(1000 * (end - start)) for start, end in zip(starts, ends, strict=True)],
    }
    return Trace(**fields | changes)


def run(launches, script="train.py", **changes):
    return made_up.run(TraceSpec(script=script), [trace(launches, **changes)])


def loop(count):
    """Two streams that overlap by half of each 4 µs kernel."""
    return [
        (
            "no" if step % 2 else "yes",
            step % 2,
            10 * (step // 2) + 2 * (step % 2),
            10 * (step // 2) + 2 * (step % 2) + 4,
        )
        for step in range(count)
    ]


def program(step, steps=20, *, gap_us=1, copies=(), start_up_us=2e6):
    """A step is a list of (GEMM or None, microseconds). Each copy, (kind, bytes, microseconds), runs before it."""
    gemms = list(dict.fromkeys(gemm for gemm, _ in step if gemm))
    launches, column, moved, now = [], [], [], 0.0
    for _ in range(steps):
        for kind, size, length in copies:
            moved.append(Copy(kind, 0, round(1000 * now), round(1000 * length), size, pageable=True))
            now += length
        for gemm, length in step:
            launches.append(("yes" if gemm else "no", 0, now, now + length))
            column.append(gemms.index(gemm) if gemm else NO_GEMM)
            now += length + (start_up_us if len(launches) == 1 else gap_us)
    traced = [TracedGemm(gemm=Gemm.parse(gemm), executions=column.count(place)) for place, gemm in enumerate(gemms)]
    return run(launches, gemms=traced, gemm=column if gemms else (), copies=moved)
