"""How accurate each setting is on the user's matrices."""

from gemmscope.core.kernel import Accuracy, Timing
from gemmscope.core.wording import counted, figures, percent, precision_name, shortened
from gemmscope.present.throughput import rate_ratio
from gemmscope.questions.modes.spec import ModesRun
from gemmscope.questions.modes.verdict import asked, default_of, fallback

# The entry of Accuracy.decades that begins at 1%.
_ONE_PERCENT = 2
_DIGEST_OF_THE_EXAMPLE_THAT_CANCELS = "e3c91b6d4bb7c195"


def files(run: ModesRun) -> str:
    assert run.spec.matrices
    return " × ".join(shortened(name.rpartition("/")[2], 30) for name in (run.spec.matrices.a, run.spec.matrices.b))


def share_off_by_a_percent(accuracy: Accuracy) -> float:
    off = accuracy.not_finite + sum(accuracy.decades[: _ONE_PERCENT + 1])
    return off / (accuracy.not_finite + sum(accuracy.decades))


def choices(run: ModesRun) -> dict[str, Timing]:
    """The default, and the faster ways to the same product that people choose between."""
    found = {precision_name(run.spec.gemm): default_of(run)}
    for timing in run.results:
        if timing.gemm.dtype == "f32" and timing.gemm.mode == "tf32" and timing.tensor.answer != "no":
            found["TF32"] = timing
        elif timing.gemm.entry.f16_products:
            found["hybrid"] = timing
        elif timing.gemm.compute == "16f":
            found["FP16 accumulation"] = timing
    return {name: timing for name, timing in found.items() if timing and timing.accuracy}


def verdict(run: ModesRun) -> str:
    default, precision = default_of(run), precision_name(run.spec.gemm)
    if default is None or default.accuracy is None:
        return f"cuBLAS gave no result for {files(run)} in its default mode."
    sentences = [f"On {files(run)}, cuBLAS's default {precision} has a relative error of {default.error:.1e}."]
    for name, timing in choices(run).items():
        if timing is not default and timing.accuracy:
            speed = rate_ratio(timing, default)
            how_fast = f"is {speed.times} as fast" if speed.measurable else "is just as fast"
            times = f" ({figures(timing.error / default.error)}× as much)" if default.error else ""
            off = share_off_by_a_percent(timing.accuracy)
            worse = off > 2 * share_off_by_a_percent(default.accuracy) and off >= 0.005
            elements = f", and {percent(off)} of its elements are off by 1% or more" if worse else ""
            sentences.append(f"{name} {how_fast} with an error of {timing.error:.1e}{times}{elements}.")
            if timing.fallback_share is not None:
                sentences.append(fallback(timing))
    return " ".join(sentences)


def origin(run: ModesRun) -> list[str]:
    """Whoever sees the example's errors must not take them for typical."""
    if run.spec.matrices and run.spec.matrices.digest == _DIGEST_OF_THE_EXAMPLE_THAT_CANCELS:
        return ["These matrices, from examples/offset_matrices.py, were built so that their products cancel"]
    return []


def cautions(run: ModesRun) -> list[str]:
    """Overflows, and inputs that lose digits before any GEMM sees them."""
    if not run.spec.matrices:
        return []
    found = [
        f"With {asked(timing.gemm)}, {counted(timing.accuracy.not_finite, 'element')} overflowed, "
        "which its error leaves out"
        for timing in run.results
        if timing.accuracy and timing.accuracy.not_finite
    ][:2]
    saved, measured = run.spec.matrices.dtype, run.spec.gemm.dtype
    if measured not in (saved, "f64") and (saved, measured) != ("f16", "f32"):
        found.append(f"The matrices hold {saved} values, so each error includes rounding them to {measured}")
    if saved == measured == "f64":
        found.append("These are the modes of f64 alone. To judge TF32 and the others, give no precision")
    return [*origin(run), *found]
