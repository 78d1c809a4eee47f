"""What arrange tries, and which way it names."""

import pytest

from gemmscope.core.base import Refusal
from gemmscope.questions.arrange import arrangements, figures
from gemmscope.questions.arrange import verdict as arrange
from gemmscope.questions.arrange.spec import ArrangeSpec
from gemmscope.questions.overlap.spec import StreamSpec
from tests.fakes import made_up
from tests.fakes.arrange import heat, trial


def pair(*notations):
    return tuple(map(StreamSpec.parse, notations))


PLAIN = A, B = pair("cublas:f64:4096", "cublas:f32:4096")
SPLIT = A.replace(green=64), B


def run(plain, split, final=None):
    heats = [heat("streams", PLAIN, plain), heat("splits", PLAIN, split)]
    return made_up.run(ArrangeSpec(streams=PLAIN), [*heats, *([heat("final", PLAIN, final)] if final else [])])


def test_no_winner_is_named_before_the_final():
    unfinished = run(trial(PLAIN, 180), trial(SPLIT, 100))
    assert arrange.finalist(unfinished) == SPLIT and arrange.winner(unfinished) is None
    assert arrange.verdict(unfinished).startswith("No winner yet")


def test_the_winner_is_named_with_its_fresh_figure():
    finished = run(trial(PLAIN, 180), trial(SPLIT, 100), trial(SPLIT, 125))
    assert arrange.verdict(finished) == (
        "Run cuBLAS f64 + cuBLAS f32 on two streams (SM partitions of 64 and 68): "
        "1.60× ± 0.01 the speed of running back to back. The work is cuBLAS f64 and cuBLAS f32 at 4096³."
    )
    assert arrange.winner(finished).command == "gemmscope overlap cublas:f64:4096:green=64 cublas:f32:4096"


@pytest.mark.parametrize("fresh_us", [199.5, 230])
def test_a_gain_that_does_not_come_again_means_back_to_back(fresh_us):
    assert arrange.verdict(run(trial(PLAIN, 210), trial(SPLIT, 150), trial(SPLIT, fresh_us))).startswith(
        "Run cuBLAS f64 + cuBLAS f32 back to back"
    )


def test_a_gain_too_small_to_have_is_not_advised():
    finished = run(trial(PLAIN, 210), trial(SPLIT, 150), trial(SPLIT, 195))
    assert not arrange.winner(finished).together
    assert "reaches only 1.03× ± 0.01 that speed." in arrange.verdict(finished)


def test_within_the_noise_the_simpler_way_goes_to_the_final():
    assert arrange.finalist(run(trial(PLAIN, 150), trial(SPLIT, 145, spread=0.03))) == PLAIN


def test_sm_partitions_are_tried_around_the_streams_shares():
    tried = arrangements.splits(PLAIN, 0.25, range(8, 132, 8), 132)
    assert [a.green for a, _ in tried] == [16, 24, 32, 40, 48]


@pytest.mark.parametrize(
    ("asked", "slim"),
    [
        (("cublas:bf16:64", "cublas:f32:64"), ["wgmma:bf16", "simt:f32"]),
        (("cublas:f64:64", "cublas:f64:64"), ["mma:f64", "simt:f64"]),
        (("cublas:tf32:64", "wmma:f16:64"), ["mma:tf32", "wmma:f16"]),
    ],
)
def test_the_slim_kernels_do_the_same_work(asked, slim):
    assert list(map(str, arrangements.slim(pair(*asked), (9, 0))[0])) == [f"{family}:64:slim=yes" for family in slim]


def test_a_precision_without_a_slim_kernel_is_named():
    with pytest.raises(Refusal, match="no small-footprint i8 kernel"):
        arrangements.slim(pair("cublas:i8:64", "simt:f32:64"), (9, 0))


def test_the_table_leads_with_the_winner_measured_afresh():
    rows = figures.table(run(trial(PLAIN, 180), trial(SPLIT, 100), trial(SPLIT, 125)))
    assert rows["way"].str.endswith(", afresh").tolist() == [True, False, False, False]
    assert rows["time_us"][:2].tolist() == [125, 100]
