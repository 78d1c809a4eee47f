"""What the GPUs were doing and what to do next, in words. It names no cause that the counters cannot show."""

import collections
import math
import statistics
from collections.abc import Sequence

from gemmscope.core.wording import capitalised, figures, listed, percent, some_of
from gemmscope.questions.monitor.spec import Watched
from gemmscope.questions.monitor.states import PHASE_SECONDS, Activity, Means, State, busiest_cuda_cores

STATE_NAMES: dict[State, str] = {
    "tensor": "on tensor cores",
    "cuda": "on CUDA cores",
    "memory": "memory-bound",
    "mixed": "busy, with no unit near its peak",
    "launch": "launch-bound",
    "waiting": "waiting between kernels",
    "few_sms": "on few SMs",
    "idle": "idle",
    "unknown": "without counters",
}
TENSOR_TYPES = {"hmma": "HMMA", "imma": "IMMA", "fp64_tensor": "FP64"}
TRACE_ANSWERS = "`gemmscope trace PROGRAM` tells which kernels use the tensor cores"
_ADVISE = "`gemmscope advise PROGRAM`"
_NEAR_PEAK = 75
_PHASE_SHARE, _WORTH_SAYING = 0.1, 0.05
# A full load on the tensor cores takes an H100 to about 70% of its clock, at its default power limit.
_UNUSUAL_CLOCK_SHARE = 0.6
_ODD_POINTS, _ODD_CLOCK_SHARE = 15, 0.1


def points(value: float) -> str:
    """A figure that is in percent already."""
    return "not known" if math.isnan(value) else percent(round(value, 1) / 100)


def length(seconds: float) -> str:
    if seconds < 200:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3 * 3600 else f"{figures(seconds / 3600)} h"


def tensor_type(mean: Means) -> str:
    """The kind of MMA that makes up nearly all of the tensor cores' activity, if one does."""
    return next((label for name, label in TENSOR_TYPES.items() if mean[name] > max(0.5, 0.8 * mean["tensor"])), "")


def processes(watched: Watched) -> str:
    largest_first = sorted(watched.processes, key=lambda process: -(process.memory_bytes or 0))
    names = [
        f"{process.name or 'name not known'} (PID {process.pid}"
        + (f", {process.memory_bytes / 2**30:,.1f} GiB)" if process.memory_bytes else ")")
        for process in largest_first
    ]
    return f"Processes on {watched.label}: {some_of(names, 8)}" if names else ""


def of_box(gpus: Sequence[Activity], shown: Activity) -> str:
    """The verdict on the GPU that is `shown`, after how it stands among the others."""
    if len(gpus) == 1:
        return of_gpu(shown, "The GPU")
    if odd := odd_one_out(gpus):
        opening = f"{odd[0].watched.label} is the odd one out: {odd[1]}."
    else:
        counts = collections.Counter(mostly(gpu) for gpu in gpus)
        parts = [f"{count} {'is' if count == 1 else 'are'} {state}" for state, count in counts.items()]
        opening = (
            f"Of {len(gpus)} GPUs, {listed(parts)}." if len(parts) > 1 else f"All {len(gpus)} GPUs are {mostly(shown)}."
        )
    return f"{opening} {of_gpu(shown, shown.watched.label)}"


def most_telling(gpus: Sequence[Activity]) -> Activity:
    """The odd one out, or else the busiest. Among equals the first, so that a live page does not flit between them."""
    odd = odd_one_out(gpus)
    if odd and odd[0].state != "idle":
        return odd[0]
    loads = [next((gpu.overall[name] for name in ("sm", "utilization") if gpu.overall[name] >= 0), 0) for gpu in gpus]
    return next(gpu for gpu, load in zip(gpus, loads, strict=True) if load >= 0.8 * max(loads))


def odd_one_out(gpus: Sequence[Activity]) -> tuple[Activity, str] | None:
    """A GPU that lies far from all the others, where those agree, and how it differs."""
    figures_compared = {
        "tensor": "its tensor cores are active {} of the time",
        "sm": "its SMs are active {} of the time",
        "dram": "its DRAM runs at {} of its peak",
        "utilization": "its utilization is {}",
        "clock_mhz": "its clock is {}",
    }
    for name, sentence in figures_compared.items():
        known = [gpu for gpu in gpus if not math.isnan(gpu.overall[name])]
        if len(known) < 3:
            continue
        usual = statistics.median(gpu.overall[name] for gpu in known)
        apart = _ODD_CLOCK_SHARE * usual if name == "clock_mhz" else _ODD_POINTS
        far = [gpu for gpu in known if abs(gpu.overall[name] - usual) > apart]
        if len(far) == 1:
            own, others = (f"{v:,.0f} MHz" if name == "clock_mhz" else points(v) for v in (far[0].overall[name], usual))
            return far[0], f"{sentence.format(own)}, against {others} on the others"
    return None


def of_gpu(gpu: Activity, subject: str) -> str:
    doing, next_step = _doing(gpu)
    held = gpu.throttling
    if (stalls := gpu.stalls) and (stalls.period_s or not _phases(gpu)):
        when = f"every {length(stalls.period_s)}" if stalls.period_s else f"{stalls.times} times"
        opening = f"{subject} stalls {when}, for about {length(stalls.seconds)}: {percent(stalls.share)} of the time."
        between = "" if gpu.state == "unknown" else f" Between stalls it is {mostly(gpu)}."
        sentences = [opening + between, f"The counters cannot say what it waits for, but {_ADVISE} can."]
    else:
        sentences = [f"{subject} {doing}.", *([f"{capitalised(next_step)}."] if next_step else [])]
    if not held or held.share < _PHASE_SHARE:
        return " ".join(sentences)
    highest, causes = gpu.watched.max_clock_mhz, listed(held.causes)
    clock = f", to {held.clock_mhz:,.0f} of {highest:,} MHz" if highest and held.clock_mhz < 0.97 * highest else ""
    throttled = f"is throttled by {causes} {percent(held.share)} of the time{clock}"
    if held.causes != ["its power limit"]:
        check = "its cooling and its power supply"
    elif highest and held.clock_mhz < _UNUSUAL_CLOCK_SHARE * highest:
        check = "its power limit with `nvidia-smi -q -d POWER`"
    else:
        return " ".join([*sentences[:1], *([f"It {throttled}."] if clock else []), *sentences[1:]])
    return f"{subject} {throttled}: check {check}. It {doing}."


def mostly(gpu: Activity) -> str:
    """Its commonest state while it works."""
    shares = _shares(gpu)
    return STATE_NAMES[max(shares, key=shares.__getitem__, default=gpu.state)]


def _shares(gpu: Activity) -> dict[State, float]:
    """Of the time that has counters, for each state in which it works."""
    seconds = gpu.counted["seconds"].sum()
    shares: dict[State, float] = collections.defaultdict(float)
    for phase in gpu.phases:
        if phase.state not in ("idle", "unknown"):
            shares[phase.state] += (phase.end_s - phase.start_s) / seconds
    return shares


def _phases(gpu: Activity) -> dict[State, float]:
    """Empty for a steady job, also for one that hovers between a state and none."""
    shares = _shares(gpu)
    large = {state: share for state, share in shares.items() if share >= _PHASE_SHARE * sum(shares.values())}
    lasting = {phase.state for phase in gpu.phases if phase.end_s - phase.start_s >= PHASE_SECONDS}
    return large if len(large.keys() & lasting - {"mixed"}) > 1 else {}


def _doing(gpu: Activity) -> tuple[str, str]:
    """What follows the GPU's name, and the next step."""
    if gpu.state == "unknown":
        utilization = gpu.overall["utilization"]
        known = "gives no utilization" if math.isnan(utilization) else f"has a utilization of {points(utilization)}"
        cause = gpu.watched.missing or "no sample was long enough"
        return f"{known}, and the counters that tell tensor cores from CUDA cores are missing: {cause}", TRACE_ANSWERS
    if gpu.state == "idle":
        return f"is idle: next to no kernel ran in {length(gpu.seconds)}", ""
    idle = 1 - gpu.share(gpu.working)
    if phases := _phases(gpu):
        parts = [f"{STATE_NAMES[state].split(',')[0]} {percent(share)}" for state, share in phases.items()]
        parts[0] += " of the time"
        parts += [f"idle {percent(idle)}"] if idle >= _WORTH_SAYING else []
        return f"passes through phases: {listed(parts)}", "select a phase on the Monitor page for its own verdict"
    doing, next_step = _in_state(gpu.state, gpu.at_work)
    if idle >= _WORTH_SAYING:
        doing = f"is idle {percent(idle)} of the time, and otherwise {doing.replace('of the time', 'of that time')}"
    return doing, next_step


def _in_state(state: State, mean: Means) -> tuple[str, str]:
    cores = busiest_cuda_cores(mean)
    tensor, dram, sm = points(mean["tensor"]), points(mean["dram"]), points(mean["sm"])
    cuda, gaps = f"{cores.upper()} {points(mean[cores])}", f"no kernel runs {points(100 - mean['busy'])} of the time"
    match state:
        case "tensor":
            kind = f" ({tensor_type(mean)})" if tensor_type(mean) else ""
            rest = "" if mean["tensor"] >= _NEAR_PEAK else f"{_ADVISE} shows what takes the rest of the time"
            return f"runs on tensor cores{kind}: they are active {tensor} of the time, with DRAM at {dram}", rest
        case "cuda":
            remedy = f"if this work is GEMMs, {_ADVISE} measures what tensor cores would save"
            return f"runs on CUDA cores: {cuda} active, and the tensor cores {tensor}", remedy
        case "memory":
            remedy = f"faster arithmetic will gain little, and {_ADVISE} shows which kernels take the time"
            return f"is memory-bound: DRAM runs at {dram} of its peak, and the tensor cores at {tensor}", remedy
        case "launch":
            remedy = f"{_ADVISE} finds what the host does meanwhile, and whether a CUDA graph would help"
            return f"looks launch-bound: {gaps}, and the kernels are so small that the SMs are {sm} active", remedy
        case "waiting":
            return f"waits between kernels: {gaps}, and the tensor cores are {tensor} active", f"{_ADVISE} finds why"
        case "few_sms":
            remedy = f"small kernels, copies and waits for other GPUs all look so, and {_ADVISE} tells them apart"
            return f"is busy {points(mean['busy'])} of the time, but its SMs are only {sm} active", remedy
    units = f"tensor cores {tensor}, CUDA cores ({cores.upper()}) {points(mean[cores])} and DRAM {dram}"
    return f"is busy with no unit near its peak: {units}", f"{_ADVISE} shows which kernels take the time"
