"""Occupancy, and the prediction of sharing against hand-made timestamps."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmscope.core import occupancy
from gemmscope.core.occupancy import Block
from gemmscope.questions.overlap import sharing
from gemmscope.questions.overlap.prediction import predictions
from gemmscope.questions.overlap.spec import StreamSpec
from tests.fakes import made_up
from tests.fakes.overlap import result, stamps, tiles

CARD = made_up.card()
KIB = 1024


def kernel(threads, registers, shared_kib, grid=132):
    launch = {"grid": (grid, 1, 1), "block": (threads, 1, 1), "registers": registers, "shared_bytes": shared_kib * KIB}
    return made_up.kernel().model_copy(update=launch)


def pair(a, b, *, streams=("mma:f16:4096", "simt:f32:4096"), seen=None, granted=(None, None)):
    plain = result([StreamSpec.parse(notation) for notation in streams])
    changes = ({"kernels": (own,), "granted_sms": sms} for own, sms in zip((a, b), granted, strict=True))
    stream_results = tuple(
        stream.model_copy(update=change) for stream, change in zip(plain.streams, changes, strict=True)
    )
    return plain.model_copy(update={"streams": stream_results, "stamps": seen and stamps(*seen)})


def said(result):
    return sharing.findings(result, CARD)


SLIM = {"streams": ("wgmma:f16:4096:slim=yes", "simt:f32:4096:slim=yes")}
TENSOR, SIMT, FAT = kernel(256, 168, 176), kernel(128, 126, 25), kernel(256, 232, 25)


@pytest.mark.parametrize(
    ("launch", "blocks"),
    [
        ((256, 232, 25), 1),
        ((128, 123, 17), 4),
        ((128, 129, 17), 3),
        ((128, 32, 64), 3),
        ((1024, 16, 0), 2),
        ((32, 8, 0), 32),
    ],
)
def test_blocks_on_an_sm(launch, blocks):
    assert occupancy.most_blocks(Block.of(kernel(*launch), CARD), CARD) == blocks


def test_a_ninth_warp_fills_one_scheduler_though_the_sm_has_registers_left():
    assert said(pair(TENSOR, SIMT, **SLIM))[0].startswith("A block of simt f32 fits on an SM beside one of wgmma f16.")
    assert CARD.registers_per_sm > 288 * 168 + 128 * 128
    assert (
        "does not fit on an SM beside one of wgmma f16: the limit is registers."
        in said(pair(kernel(288, 168, 176), SIMT, **SLIM))[0]
    )


@pytest.mark.parametrize(
    ("a", "b", "outcome", "obstacles"),
    [
        (kernel(128, 64, 200), kernel(128, 64, 40), "apart", ["shared memory"]),
        (kernel(384, 168, 224), FAT, "apart", ["registers", "shared memory"]),
        (kernel(1024, 16, 0, grid=999), kernel(64, 16, 0), "hand-over", ["threads"]),
        (kernel(32, 16, 0, grid=9999), kernel(32, 16, 0), "hand-over", ["block slots"]),
        (kernel(128, 123, 17, grid=2048), SIMT, "hand-over", ["registers"]),
        (kernel(128, 123, 17), kernel(128, 123, 17), "together", []),
        # Both fit on the SM, but not in the 100 KiB that the first sets it to.
        (kernel(128, 123, 17), kernel(128, 126, 40), "hand-over", ["the shared-memory carve-out"]),
    ],
)
def test_the_limit_is_named(a, b, outcome, obstacles):
    (prediction,) = predictions(pair(a, b), CARD)
    assert (prediction.outcome, prediction.obstacles) == (outcome, obstacles)


def test_the_stream_that_is_launched_first_is_the_one_in_the_way():
    assert said(pair(FAT, SIMT, streams=("mma:f16:64:delay=9", "simt:f32:64")))[0].startswith(
        "A block of mma f16 does not fit"
    )


def test_small_grids_need_not_share():
    few = kernel(256, 232, 25, grid=16)
    assert "They need not share: 16 + 16 blocks fit on 132 SMs." in said(pair(few, few))[0]


@pytest.mark.parametrize(
    ("b", "seen", "words"),
    [
        (SIMT, (tiles(), tiles(start_us=10)), "agree: they shared an SM for 90% of the shorter one's SM time"),
        (SIMT, (tiles(range(66)), tiles(range(66, 132))), "disagree: they never shared"),
        (SIMT, (tiles(), tiles(start_us=100)), "agree: they never shared"),
        (FAT, (tiles(), tiles(start_us=100)), "agree: they never shared"),
        (FAT, (tiles(), tiles(start_us=99)), "disagree: they shared an SM for 1%"),
        (SIMT, (tiles(), tiles([0, 0])), "disagree: they shared"),
    ],
)
def test_the_timestamps_can_contradict_the_prediction(b, seen, words):
    assert f"In-kernel timestamps {words}" in said(pair(TENSOR, b, seen=seen, **SLIM))[0]


def test_a_split_is_held_against_the_counts_granted():
    split = {"streams": ("mma:f16:4096:green=32", "simt:f32:4096"), "granted": (32, 100)}
    reason, seen, *_ = said(pair(TENSOR, SIMT, seen=(tiles(range(32)), tiles(range(32, 132))), **split))
    assert "mma f16 32 SMs and simt f32 100 others. In-kernel timestamps agree" in reason
    assert seen.startswith("mma f16 and simt f32 ran on 32 and 100 SMs, with none in common: exactly those granted.")
    assert (
        "of 32 and 100 granted" in said(pair(TENSOR, SIMT, seen=(tiles(range(30)), tiles(range(32, 132))), **split))[1]
    )
    assert "exactly" not in said(pair(TENSOR, SIMT, seen=(tiles(range(32)), tiles(range(100))), **split))[1]


def test_the_legacy_stream_is_named():
    streams = "mma:f16:64", "simt:f32:64:stream=legacy"
    assert said(pair(TENSOR, SIMT, streams=streams))[0].startswith("They take turns because simt f32 is on the legacy")


def test_of_cublas_nothing_is_guessed():
    found = " ".join(said(pair(TENSOR, SIMT, streams=("cublas:f16:64", "simt:f32:64"), seen=(None, tiles()))))
    assert "from their launch records" in found and "SMs of cuBLAS f16 are not drawn" in found
    assert "Idle tail" not in found and "cycles" not in found


def test_a_lower_clock_is_a_gain_in_cycles_that_time_does_not_show():
    found = said(pair(TENSOR, SIMT, seen=(tiles(mhz=1320), tiles(mhz=1320)), **SLIM))
    assert found[1].endswith("1.33× in time and 2.00× in cycles.")
    assert (
        found[2] == "wgmma f16: 528 tiles a GEMM in 4.0 waves on 132 SMs; "
        "clock inside the kernel 1,320 MHz, and 1,980 back to back"
    )


def test_without_cupti_nothing_is_predicted():
    assert said(result([StreamSpec.parse("simt:f32:64")] * 2, source="events")) == []


@given(st.integers(1, 256), st.integers(1, 255), st.integers(0, 227))
def test_as_many_blocks_as_are_said_to_fit_do_and_within_their_carve_out(threads, registers, shared_kib):
    block = Block.of(kernel(threads, registers, shared_kib), CARD)
    most = occupancy.most_blocks(block, CARD)
    assert not occupancy.lacking([block] * most, CARD) and occupancy.lacking([block] * (most + 1), CARD)
    assert most * block.shared_bytes <= occupancy.carve_out(block, CARD) <= CARD.shared_bytes_per_sm
