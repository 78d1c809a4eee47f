"""In words: whether the streams shared SMs, what held them apart, and what the in-kernel timestamps say."""

import numpy as np

from gemmscope.core import stats
from gemmscope.core.conditions import Card
from gemmscope.core.timestamps import Tiles
from gemmscope.core.wording import counted, listed, percent, series_name
from gemmscope.measuring import residency
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.prediction import Prediction, predictions
from gemmscope.questions.overlap.spec import STREAM_NAMES, OverlapResult, Timestamps


def findings(result: OverlapResult, card: Card) -> list[str]:
    found = [f"{reason(guess, result)} {check(guess, result)}" for guess in predictions(result, card)]
    if result.stamps:
        found += [timestamps_verdict(result, result.stamps), *timestamp_facts(result, result.stamps, card)]
    return found


def work_name(result: OverlapResult, index: int) -> str:
    """Its kernel and precision, and its stream where another has the same."""
    names = [series_name(stream.spec.work.unlimited()) for stream in result.streams]
    return names[index] if names.count(names[index]) == 1 else f"{names[index]} (stream {STREAM_NAMES[index]})"


def why_no_gain(result: OverlapResult, card: Card) -> str:
    """A sentence, or nothing where the launch records do not settle it."""
    outcomes = {"room" if guess.sms_for_both else guess.outcome for guess in predictions(result, card)}
    if outcomes == {"legacy"}:
        return "The legacy default stream makes them take turns."
    if outcomes == {"apart"} and all(stream.spec.work.flop for stream in result.streams):
        return "Their blocks do not fit on one SM together, so they take turns."
    return ""


def reason(prediction: Prediction, result: OverlapResult) -> str:
    host, guest, outcome = prediction.host, prediction.guest, prediction.outcome
    a, b = (work_name(result, tenant.index) for tenant in (host, guest))
    if outcome == "legacy":
        legacy = listed(name for name, tenant in ((a, host), (b, guest)) if tenant.spec.stream == "legacy")
        return (
            f"They take turns because {legacy} is on the legacy default stream: its work waits for all that was "
            "queued on blocking streams, and they wait for it."
        )
    if outcome == "split":
        return f"Green contexts give {a} {host.sms} SMs and {b} {guest.sms} others."
    beside = f"{prediction.host_blocks} blocks of {a}" if prediction.host_blocks > 1 else f"one of {a}"
    spare = f" They need not share: {host.grid} + {guest.grid} blocks fit on {host.sms} SMs."
    spare = spare if prediction.sms_for_both else ""
    if outcome == "together":
        return f"A block of {b} fits on an SM beside {beside}.{spare}"
    limit = f"A block of {b} does not fit on an SM beside {beside}: the limit is {listed(prediction.obstacles)}"
    return f"{limit}.{spare}" if outcome == "apart" else f"{limit}. They can share an SM only as blocks of {a} finish."


def check(prediction: Prediction, result: OverlapResult) -> str:
    """The prediction against the in-kernel timestamps."""
    tenants = prediction.host, prediction.guest
    tiles = timestamped_tiles(result.stamps) if result.stamps else {}
    if any(tenant.index not in tiles for tenant in tenants):
        return "This is worked out from their launch records."
    host, guest = (tiles[tenant.index] for tenant in tenants)
    seen = residency.residency([host, guest])
    shared = f"shared an SM for {percent(seen.shared_share)} of the shorter one's SM time"
    agree = "agree" if prediction.agrees(host, guest, seen) else "disagree"
    return f"In-kernel timestamps {agree}: they {shared if seen.shared_ns else 'never shared an SM'}."


def timestamped_tiles(stamps: Timestamps) -> dict[int, Tiles]:
    return {index: stream.tiles for index, stream in enumerate(stamps.streams) if stream}


def timestamps_verdict(result: OverlapResult, stamps: Timestamps) -> str:
    tiles = timestamped_tiles(stamps)
    names = listed(work_name(result, index) for index in tiles)
    used = {index: residency.sms_used(own) for index, own in tiles.items()}
    seen = residency.residency(list(tiles.values()))
    disjoint = len(np.unique(np.concatenate([own.sm for own in tiles.values()]))) == sum(used.values())
    if len(tiles) == 1:
        head = f"{names} ran on {counted(sum(used.values()), 'SM')}"
    elif seen.shared_ns:
        whose = "the shorter one's" if len(tiles) == 2 else "the shorter ones'"
        head = f"{names} were on one SM together for {percent(seen.shared_share)} of {whose} SM time"
    elif disjoint:
        head = f"{names} ran on {listed(map(str, used.values()))} SMs, with none in common"
    else:
        head = f"{names} were never on one SM together: they took the SMs in turn"
    granted = {index: count for index in tiles if (count := result.streams[index].granted_sms)}
    if granted and disjoint:
        head += ": exactly those granted" if granted == used else f", of {listed(map(str, granted.values()))} granted"
    if unstamped := [work_name(result, index) for index, timestamped in enumerate(stamps.streams) if not timestamped]:
        return f"{head}. The SMs of {listed(unstamped)} are not drawn, for lack of in-kernel timestamps."
    cycles = speedup_in_cycles(result, stamps)
    in_time = f"{overlap.speedup(result).value:.2f}× in time"
    return f"{head}. The speed-up over back to back is {in_time}{f' and {cycles:.2f}× in cycles' if cycles else ''}."


def timestamp_facts(result: OverlapResult, stamps: Timestamps, card: Card) -> list[str]:
    """A line for each stream with timestamps, and one for the GPU where all streams have timestamps."""
    tiles = timestamped_tiles(stamps)
    facts = []
    for index, own in tiles.items():
        repeat, timestamped = result.streams[index].spec.repeat, stamps.streams[index]
        alone, together = timestamped and timestamped.alone_mhz, residency.clock_mhz([own])
        clocks = (
            f"; clock inside the kernel {together:,.0f} MHz, and {alone:,.0f} back to back"
            if alone and together
            else ""
        )
        waves = f"{counted(len(own.sm) // repeat, 'tile')} a GEMM in {residency.waves(own, repeat):.1f} waves"
        facts.append(f"{work_name(result, index)}: {waves} on {counted(residency.sms_used(own), 'SM')}{clocks}")
    if all(stamps.streams):
        tail = residency.idle_tail(list(tiles.values()), card.sm_count)
        facts.append(f"Idle tail: {percent(tail)} of the GPU's SM time comes after each SM's last tile")
    return facts


def speedup_in_cycles(result: OverlapResult, stamps: Timestamps) -> float | None:
    """The median times, each at the clock inside the kernels in that arrangement. Every stream's is needed."""
    alone_mhz = [stream.alone_mhz for stream in stamps.streams if stream and stream.alone_mhz]
    together_mhz = residency.clock_mhz(list(timestamped_tiles(stamps).values()))
    if len(alone_mhz) < len(result.streams) or not together_mhz:
        return None
    serial_mhz = np.average(alone_mhz, weights=[stats.median(stream.alone_us) for stream in result.streams])
    return overlap.speedup(result).value * float(serial_mhz) / together_mhz
