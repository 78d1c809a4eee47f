"""What the timestamps, the controls and the urgent kernel do on a GPU that no other process uses."""

import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from gemmscope.core import stats
from gemmscope.core.base import Refusal
from gemmscope.core.registry import KERNELS, why_unavailable
from gemmscope.gpu.protocol import elapsed
from gemmscope.library.schedule import whole
from gemmscope.library.variants import variants
from gemmscope.measuring import residency
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.prediction import Prediction, Tenant
from gemmscope.questions.overlap.spec import StreamSpec

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def card():
    from gemmscope.gpu import device

    return device.card(0)


@pytest.fixture
def split():
    import cupy

    from gemmscope.gpu import green

    if cupy.cuda.runtime.driverGetVersion() < 12050:
        pytest.skip("green contexts need a CUDA 12.5 driver")
    sizes = green.sizes()
    return sizes[len(sizes) // 3]


def measured(*notations):
    from gemmscope.questions.overlap import concurrency

    return concurrency.measure([StreamSpec.parse(notation) for notation in notations], scale=1, match=False, rounds=3)


def every_build(card):
    """Our one-launch kernels' largest and smallest tiles, each with a GEMM of some 400 µs. bf16 has f16's."""
    for kernel, entry in KERNELS.items():
        for dtype, slim in itertools.product(entry.oldest, (False, True)):
            has_both = "slim" in entry.keys_in(dtype) and dtype != "bf16"
            if has_both and not why_unavailable(kernel, dtype, card.capability):
                fitting = variants(kernel, dtype, "NT", card.capability, slim)
                for variant in dict.fromkeys((fitting[0], fitting[-1])):
                    k = 64 * (variant.tiling.rate // 20)
                    yield variant, StreamSpec(kernel=kernel, dtype=dtype, m=4096, n=4096, k=k, slim=slim)


@pytest.mark.alone
def test_the_prediction_agrees_with_the_timestamps_for_every_pair_of_our_kernels(card, monkeypatch):
    from gemmscope.gpu import compiler, timer
    from gemmscope.measuring import timestamps
    from gemmscope.work import ready
    from gemmscope.work.operands import Operands
    from gemmscope.work.own import OwnWork

    def precompile(variant):
        defines = dataclasses.replace(variant, c_aligned=variant.kernel == "wgmma").defines(stamps=True)
        compiler.compile_source(variant.source, defines, compiler.architecture(card.capability))

    def build(variant, stream, index):
        monkeypatch.setattr("gemmscope.work.own_gemm.plan", lambda gemm, *gpu: whole(gemm, variant, *gpu))
        operands = Operands(stream.gemm)
        checked = ready.check(stream.gemm, OwnWork(stream.gemm, operands, 1), timer.plain_stream(index))
        return Tenant(index, stream, checked.kernels[0], card, card.sm_count), checked

    builds = list(every_build(card))
    with ThreadPoolExecutor() as pool:
        list(pool.map(precompile, [variant for variant, _ in builds]))
    shares = {"together": [], "hand-over": [], "apart": []}
    for (host, a), (guest, b) in itertools.product(
        *([build(*settings, index) for settings in builds] for index in range(2))
    ):
        timer.run(
            [timer.Step(timer.plain_stream(0), a.launch), timer.Step(timer.plain_stream(1), b.launch, follows=True)]
        )
        tiles = timestamps.read([a, b])
        prediction, seen = Prediction(host, guest), residency.residency(tiles)
        assert prediction.agrees(*tiles, seen), (host.kernel.name, guest.kernel.name, prediction.outcome)
        shares[prediction.outcome].append(seen.shared_share)
    print({outcome: (len(found), min(found), stats.median(found), max(found)) for outcome, found in shares.items()})
    assert min(shares["together"]) > 0.5 > stats.median(shares["hand-over"]) and max(shares["apart"]) == 0


@pytest.mark.alone
def test_an_sm_partition_is_timestamped_on_exactly_the_sms_granted(card, split):
    from gemmscope.questions.overlap import timestamping

    specs = [StreamSpec.parse(f"simt:f32:4096x4096x256:green={split}"), StreamSpec.parse("simt:f32:4096x4096x256")]
    stamps = timestamping.measure(specs)
    a, b = (set(stream.tiles.sm) for stream in stamps.streams)
    assert (len(a), len(b), a & b) == (split, card.sm_count - split, set())
    for bar, stream in zip(stamps.bars, stamps.streams, strict=True):
        assert stream.tiles.start_ns.min() / 1000 == pytest.approx(bar.start, abs=10)
        assert stream.tiles.end_ns.max() / 1000 == pytest.approx(bar.end, abs=10)


def test_an_impossible_sm_partition_names_the_nearest(card, split):
    with pytest.raises(Refusal, match=rf"nearest that the driver grants: {split} \+ {card.sm_count - split}"):
        measured(f"cublas:f32:256:green={split + 1}", "cublas:f32:256")


@pytest.mark.alone
def test_the_legacy_stream_serialises_what_two_streams_overlap():
    small = "cublas:f32:128x128x2048:repeat=20"
    assert overlap.overlapped_share(measured(small, small).concurrent) > 0.2
    assert overlap.overlapped_share(measured(f"{small}:stream=legacy", small).concurrent) == 0


@pytest.mark.alone
def test_order_and_delay_say_when_a_stream_starts():
    def starts(result):
        return [min(bar.start for bar in result.concurrent if bar.stream == slot) for slot in range(2)]

    a, b = starts(measured("cublas:f32:2048", "cublas:f32:2048:order=1"))
    assert b < a
    a, b = starts(measured("cublas:f32:256:delay=1000", "cublas:f32:256"))
    assert a - b == pytest.approx(1000, rel=0.15)


@pytest.mark.alone
@pytest.mark.parametrize("factor", [0.5, 1.5])
def test_a_delay_holds_after_the_copy_rate_has_changed(factor):
    from gemmscope.gpu import delay

    delay.timer()._bytes_per_us *= factor
    result = measured("cublas:f32:256:delay=1000", "cublas:f32:256")
    assert stats.median(result.concurrent_us) == pytest.approx(1000, rel=0.15)


@pytest.mark.alone
@pytest.mark.parametrize("copy", ["h2d:128MiB", "d2h:128MiB"])
@pytest.mark.parametrize(("control", "start_us"), [("order=2", 0), ("delay=500", 500)])
def test_a_gemm_launched_after_a_copy_starts_on_time_and_ends_first_in_every_run(copy, control, start_us):
    result = measured(f"cublas:f32:256:{control}", copy)
    gemm, copied = result.streams
    assert max(gemm.together_us) < min(copied.together_us) / 2
    starts = [min(bar.start for bar in result.concurrent if bar.stream == slot) for slot in range(2)]
    assert starts == pytest.approx([start_us, 0], abs=75)


@pytest.mark.alone
def test_priority_shortens_the_wait_and_reserved_sms_end_it(split):
    from gemmscope.questions.urgent import arrivals

    (batch,) = arrivals.measure("chosen", StreamSpec.parse("simt:f32:4096").gemm, None, split, [0.1] * 5)
    length_us = stats.median(batch.large_alone_us)
    equal, high, reserved = (
        stats.median([one.response_us for one in arrivals]) for arrivals in batch.arrivals.values()
    )
    assert reserved < 15 and high < equal / 2 and equal > length_us / 2
    assert stats.median([one.moment_us for one in batch.arrivals["equal"]]) == pytest.approx(length_us / 10, rel=0.15)


@pytest.mark.alone
def test_on_every_split_cublas_runs_or_is_refused_and_the_streams_run_at_once(split):
    from gemmscope.gpu import green, timer
    from gemmscope.measuring import streams

    refused = []
    for size in green.sizes():
        specs = [StreamSpec.parse(f"cublas:f32:256:green={size}"), StreamSpec.parse("cublas:f16:256")]
        try:
            streams.prepare(specs)
        except Refusal as reason:
            refused.append(str(reason))
        steps = [timer.Step(place.stream, timer.spin(200)) for place in streams.places(specs)]
        timer.warm(steps)
        assert elapsed(timer.run(steps)) < 300, size
    assert len(refused) < len(green.sizes()) / 4 and all(
        "cannot be launched on these" in message for message in refused
    )
