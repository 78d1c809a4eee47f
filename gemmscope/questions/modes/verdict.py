"""What each cuBLAS toggle changed."""

from collections.abc import Sequence

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.wording import figures, listed, percent, rate_unit
from gemmscope.present.throughput import rate, rate_ratio
from gemmscope.questions.modes.spec import ModesRun

# Another order of summing alone moves the error by a few percent.
SAME_ERROR = 1.05


def asked(gemm: Gemm) -> str:
    if gemm.kernel != "cublas":
        return f"our {gemm.kernel} {gemm.dtype}"
    if gemm.compute != "auto":
        return f"compute={gemm.compute}"
    return "default" if gemm.mode == "default" else f"mode={gemm.mode}"


def default_of(run: ModesRun) -> Timing | None:
    return next((timing for timing in run.results if timing.gemm == run.spec.gemm), None)


def toggles(run: ModesRun) -> list[Timing]:
    return [timing for timing in run.results if timing.gemm.kernel == "cublas" and timing.gemm != run.spec.gemm]


def changed_nothing(timing: Timing, default: Timing | None) -> bool:
    """The same kernels gave the same error. Without kernel records, the speed has to agree instead."""
    if (
        default is None
        or timing is default
        or (timing.gemm.kernel, timing.error) != (default.gemm.kernel, default.error)
    ):
        return False
    if timing.kernels and default.kernels:
        return timing.kernels == default.kernels
    return not rate_ratio(timing, default).measurable


def effect(timing: Timing, default: Timing | None) -> str:
    if default is None or timing is default:
        return ""
    if changed_nothing(timing, default):
        return "changed nothing"
    speed = rate_ratio(timing, default)
    return f"{speed} the default's speed" if speed.measurable else "no measurable difference in speed"


def most_accurate(timings: Sequence[Timing]) -> list[Timing]:
    """Those that none of the others clearly beats, in their order."""
    least = min(timing.error for timing in timings)
    return [timing for timing in timings if timing.error <= SAME_ERROR * least]


def fastest(timings: Sequence[Timing]) -> Timing:
    """The first that none beats by more than the noise. The plainest toggles come first."""
    best = max(timings, key=rate)
    return next(timing for timing in timings if not rate_ratio(best, timing).measurable)


def verdict(run: ModesRun) -> str:
    gemm, default, tried = run.spec.gemm, default_of(run), toggles(run)
    if default is None:
        return f"cuBLAS gave no result for {gemm.dtype} {gemm.size_label} in its default mode."
    unit = rate_unit([gemm])
    where = {"yes": " on tensor cores", "no": " on CUDA cores", "unknown": ""}[default.tensor.answer]
    evidence = " (going by the kernel's name)" if default.tensor.evidence == "name" else ""
    sentences = [
        f"By default cuBLAS runs {gemm.dtype} {gemm.size_label}{where}{evidence}, at {figures(rate(default))} {unit}."
    ]
    opposite = {"yes": "no", "no": "yes"}.get(default.tensor.answer)
    moved = [timing for timing in tried if timing.tensor.answer == opposite]
    unknown = [asked(timing.gemm) for timing in tried if timing.tensor.answer == "unknown"]
    if moved and opposite == "no":
        best = figures(max(map(rate, moved)))
        only, up_to = "" if unknown else "Only ", "up to " if len(moved) > 1 else ""
        ours = [timing for timing in run.results if (timing.gemm.kernel, timing.gemm.dtype) == ("simt", gemm.dtype)]
        beside = f", where our SIMT kernel reaches {figures(rate(ours[0]))} {unit}" if ours else ""
        toggled = listed(asked(timing.gemm) for timing in moved)
        if toggled == "mode=no-tensor":
            toggled = "cuBLASLt's implementation mask (mode=no-tensor, not a math mode)"
        sentences.append(f"{only}{toggled} moved it to CUDA cores, at {up_to}{best} {unit}{beside}.")
    elif moved:
        # The most accurate way in; among equals, the first, which is the plainest toggle.
        choice = most_accurate(moved)[0]
        error = f" with {figures(choice.error / default.error)}× the error" if default.error else ""
        sentences.append(f"With {asked(choice.gemm)} it uses tensor cores: {figures(rate(choice))} {unit}{error}.")
    elif opposite and unknown:
        sentences.append(f"Tensor-core use is unknown for {listed(unknown)}.")
    elif opposite:
        sentences.append("No setting changed that.")
    for hybrid in (timing for timing in run.results if timing.gemm.entry.f16_products and default.error):
        error = figures(hybrid.error / default.error)
        sentences.append(f"Our hybrid kernel reaches {figures(rate(hybrid))} {unit} with {error}× the error.")
        if hybrid.fallback_share:
            sentences.append(fallback(hybrid))
    idle = sum(changed_nothing(timing, default) for timing in tried)
    sentences.append(f"{idle} of {len(tried)} settings changed nothing.")
    return " ".join(sentences)


def within_tolerance(run: ModesRun) -> str:
    tolerance = run.spec.tolerance
    assert tolerance
    sound = [timing for timing in run.results if not (timing.accuracy and timing.accuracy.overflows)]
    if not (meeting := [timing for timing in sound if timing.error <= tolerance]):
        return f"No setting is within a relative error of {tolerance:g}."
    chosen = asked(fastest(meeting).gemm).replace("default", "the default")
    return f"The fastest within a relative error of {tolerance:g} is {chosen}."


def fallback(hybrid: Timing) -> str:
    """For a timing that has its share."""
    assert hybrid.fallback_share is not None
    share = {0.0: "None", 1.0: "All"}.get(hybrid.fallback_share) or percent(hybrid.fallback_share)
    return f"{share.capitalize()} of hybrid's tiles fell back to the CUDA cores."


def rival(run: ModesRun, default: Timing) -> Timing | None:
    """The setting that a user would switch to for speed."""
    quickest = fastest([default, *toggles(run)])
    return None if quickest is default else quickest
