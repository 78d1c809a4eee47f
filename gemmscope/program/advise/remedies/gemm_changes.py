"""The changes to a program's GEMMs: which remedy to take, why it helps, and its price."""

from collections.abc import Container, Iterator, Mapping, Sequence

from gemmscope.core import peaks, roofline
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import counted, duration, figures, listed, some_of
from gemmscope.program.advise.remedies import replays
from gemmscope.program.advise.remedies.candidates import LEAST_SHARE, Remedy
from gemmscope.program.advise.remedies.change import Change
from gemmscope.program.advise.remedies.replays import Replay, Saving
from gemmscope.program.shapes import padding
from gemmscope.program.trace.called import Called

# A later choice must save this much more of its GEMMs' time to be advised in place of an earlier one.
_CLEARLY_MORE = 0.02
# A share of the GEMMs' own time. Less is not worth changing a model for.
_LEAST_GAIN = 1 - 1 / padding.LEAST_GAIN
# FLOP per byte. Every GPU with tensor cores is bound by memory below this.
_LOW_INTENSITY = 20
_MEMORY_BOUND_SHARE = 0.1
# With fewer bytes, a kernel spends its time starting and draining.
_FEW_BYTES = 2**22


def of_choice(
    remedies: Sequence[Remedy], found: Mapping[Called, Replay], whole_us: float, host_bound: bool
) -> Change | None:
    """The remedy to take. One whose replays promise nothing is still named if its cause is plain."""
    savings = [replays.saving(remedy, found) for remedy in remedies]
    most_us = max(saving.saved_us - _CLEARLY_MORE * (saving.before_us - saving.saved_us) for saving in savings)
    remedy, saving = next(pair for pair in zip(remedies, savings, strict=True) if pair[1].saved_us >= most_us)
    doubtful = replays.saving(remedy, found, matching=False)
    if _is_worth_it(saving, whole_us):
        left_out = f" No saving is counted for {_mismatched(doubtful)}." if doubtful.pairs else ""
        calls = {replay.call.calls for replay, _ in saving.pairs}
        if len(calls) == 1 and (passes := calls.pop()) > 1 and remedy.kind != "batch":
            left_out = f" That is {duration(saving.saved_us / passes)} less in each of {passes:,} passes.{left_out}"
        return _change(remedy, saving, left_out)._replace(saved_us=saving.saved_us, whole_us=whole_us)
    if _is_worth_it(doubtful, whole_us):
        return _change(remedy, doubtful, f" No saving is promised for {_mismatched(doubtful)}.")
    if remedy.kind == "batch" and host_bound and _is_worth_it(saving, 0):
        return _change(remedy, saving, "")
    if saving.pairs or doubtful.pairs or (remedy.kind == "pad" and not _odd_sizes(remedy)):
        return None
    return _change(remedy, saving, "")


def memory_bound(
    called: Sequence[Called], fixable: Container[Gemm], found: Mapping[Called, Replay], card: Card | None
) -> Iterator[Change]:
    bound = [call for call in called if _is_memory_bound(call.gemm, card) and call.gemm not in fixable]
    times = {call: call.traced_us or (found[call].time_us if call in found else None) for call in bound}
    bound = [call for call in bound if not _is_latency_bound(call.gemm, times[call], card)]
    weight_us = sum(call.weight_us for call in bound)
    if not bound or weight_us < _MEMORY_BOUND_SHARE * sum(call.weight_us for call in called):
        return
    timed = {call: time_us for call in bound if (time_us := times[call])}
    title, rate = "Bound by memory", ""
    if timed:
        total_us = sum(call.calls * time_us for call, time_us in timed.items())
        gb_per_s = sum(call.calls * call.gemm.moved_bytes for call in timed) / total_us / 1000
        title += f" at {figures(gb_per_s)} GB/s"
        share = gb_per_s / card.memory_gb_per_s if card and card.memory_gb_per_s > 0 else 0
        against = f", {'' if share > 1 else 'at '}{roofline.against_dram(share)}"
        rate = f" They take {duration(total_us)}{against if share else ''}."
    yield Change(
        "memory",
        f"{title}: nothing to gain from the kernel",
        f"These GEMMs do too little arithmetic for the bytes that they move.{rate} "
        "Only fewer bytes for each result help: a larger batch, or weights in a narrower type.",
        gemms=tuple(call.gemm for call in bound),
    )


def _is_memory_bound(gemm: Gemm, card: Card | None) -> bool:
    tensor = gemm.dtype not in ("f32", "c64") or gemm.trades_accuracy
    ridge = card and roofline.ridge(card, peaks.peak_tflops(card, gemm, tensor=tensor))
    # Half the ridge point, since a GEMM near it is bound by both.
    return roofline.intensity(gemm) < (ridge / 2 if ridge else _LOW_INTENSITY)


def _is_latency_bound(gemm: Gemm, time_us: float | None, card: Card | None) -> bool:
    if time_us and card and card.memory_gb_per_s > 0:
        return roofline.gb_per_s(gemm, time_us) < roofline.FAR_UNDER * card.memory_gb_per_s
    return gemm.moved_bytes < _FEW_BYTES


def _is_worth_it(saving: Saving, whole_us: float) -> bool:
    return saving.saved_us > max(saving.noise_us, LEAST_SHARE * whole_us, _LEAST_GAIN * saving.before_us)


def _mismatched(saving: Saving) -> str:
    replay = saving.pairs[0][0]
    times = f"{duration(replay.time_us)} against {duration(replay.call.traced_us or 0)}"
    gemms = counted(len(saving.pairs), "GEMM")
    return f"{gemms} whose replay differs from the trace by over {replays.TOLERANCE:.0%} ({times})"


def _change(remedy: Remedy, saving: Saving, remark: str) -> Change:
    title, why, price = _WORDS[remedy.kind](remedy, saving)
    if saving.pairs:
        flop = sum(replay.call.calls * replay.call.gemm.flop for replay, _ in saving.pairs) / 1e6
        rates = (figures(flop / time_us) for time_us in (saving.before_us, saving.before_us - saving.saved_us))
        why += " The rate goes from {} to {} TFLOP/s.".format(*rates)
    return Change(
        remedy.kind,
        title,
        why + remark,
        price,
        gemms=tuple(call.gemm for call in remedy.variants),
        at_stake_us=sum(call.weight_us for call in remedy.variants),
        condition="on suitable data, with no autograd" if remedy.kind == "hybrid" else "",
        accuracy=f"The price is a {_error_change(saving)}." if remedy.kind == "tf32" and saving.pairs else "",
    )


def _odd_sizes(remedy: Remedy) -> list[int]:
    changed = (padding.odd_sizes(call.gemm) - padding.sizes_of(gemm) for call, gemm in remedy.variants.items())
    return sorted(set().union(*changed), reverse=True)


def _pad_words(remedy: Remedy, _saving: Saving) -> tuple[str, str, str]:
    growth = max(gemm.flop / call.gemm.flop for call, gemm in remedy.variants.items()) - 1
    if odd := _odd_sizes(remedy):
        why = (
            f"Rows of {some_of(map(str, odd))} elements are not multiples of 16 bytes, so these GEMMs get slow kernels."
        )
    else:
        why = "These GEMMs fill their tiles and waves better at the rounder size."
    price = f"{growth:.1%} more arithmetic, and extra outputs to ignore. Pad the size in the model, not at each call."
    return remedy.title, why, price


def _align_words(remedy: Remedy, _saving: Saving) -> tuple[str, str, str]:
    faults = list(dict.fromkeys(fault for call in remedy.variants for fault in padding.misalignments(call.gemm)))
    why = "A pointer or leading dimension that is no multiple of 16 bytes, as a slice can have, gets slow kernels."
    price = "Copy the slice once, or start slices and rows at multiples of 16 bytes."
    return f"Align {some_of(faults)} to 16 bytes", why, price


def _error_change(saving: Saving) -> str:
    before = max(replay.replayed.timing.error for replay, _ in saving.pairs)
    after = max(timing.error for _, timing in saving.pairs)
    return f"relative error of {after:.1e} in place of {before:.1e}, on random inputs"


def _errors(saving: Saving) -> str:
    return f"A {_error_change(saving)}. " if saving.pairs else ""


def _tf32_words(remedy: Remedy, saving: Saving) -> tuple[str, str, str]:
    how = 'In PyTorch: torch.set_float32_matmul_precision("high").'
    price = _errors(saving) or "The inputs are rounded to 10 bits of mantissa. "
    why = "FP32 runs on the CUDA cores, and TF32 on the tensor cores."
    if not all(padding.is_aligned(call.gemm) for call in remedy.variants):
        why += " Their rows are not all aligned, which costs TF32 more, so run advise again afterwards."
    return remedy.title, why, price + how


def _hybrid_words(remedy: Remedy, saving: Saving) -> tuple[str, str, str]:
    why = "It builds FP32 products from FP16 ones on the tensor cores, and is an alternative to TF32."
    price = f"{_errors(saving)}Each call must be changed to gemmscope.matmul, which has no autograd."
    price += (
        " It is slower than now where terms cancel or a few values dominate, as with outlier channels or a softmax's"
        " gradients: try your matrices first, with `gemmscope modes --a a.npy --b b.npy`."
    )
    if any(call.gemm.beta or call.gemm.epilogue != "none" for call in remedy.variants):
        price += " A bias, an activation or a beta then needs a kernel of its own, which is not counted."
    return remedy.title, why, price


def _batch_words(remedy: Remedy, _saving: Saving) -> tuple[str, str, str]:
    batches = listed(map(str, sorted({gemm.batch for gemm in remedy.variants.values()})[-3:]))
    why = f"Each alone leaves most of the GPU idle. One call can do {batches} of them, which also saves their launches."
    price = "Only calls that do not depend on each other can be batched, with stacked operands, as in torch.bmm."
    return remedy.title, why, price


_WORDS = {"pad": _pad_words, "align": _align_words, "tf32": _tf32_words, "hybrid": _hybrid_words, "batch": _batch_words}
