"""Padding and ranking, on made-up timings."""

import pytest

from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.run import Failure
from gemmscope.present.spreadsheet import to_csv
from gemmscope.program.shapes import figures, padding
from gemmscope.program.shapes import verdict as shapes
from gemmscope.program.shapes.measure import Point, gather, points
from gemmscope.program.shapes.spec import FileSource, Shape, ShapeResult, ShapesSpec
from tests.fakes import made_up
from tests.program.read.writing import read

CARD = made_up.card()


def gemm(text):
    return Gemm.parse(f"cublas:{text}")


def timed(text, time_us, name="test_kernel", **more):
    return made_up.timing(gemm(text), gemm(text).flop / time_us / 1e6, name=name, **more)


@pytest.mark.parametrize(
    ("shape", "changes"),
    [
        ("bf16:8192x50257x768", ["N to 50264", "N to 50304", "N to 50432"]),
        ("bf16:8192x50257x768:ldc=50304", ["N to 50264", "N to 50304", "N to 50432 and ldc to 50432"]),
        ("bf16:8192x50304x768:ldc=50432", []),
        ("bf16:4096:lda=4097", ["lda to 4104"]),
        ("f32:4095x4096x4096", ["M to 4096"]),
        ("f16:35x4096x4096:layout=TN", ["M to 40"]),
        ("i8:128x30x30", ["N to 32 and K to 32"]),
        ("bf16:8192x2304x768", []),
        ("bf16:1x4096x4096", []),
        ("bf16:1x1024x2147483647", []),
    ],
)
def test_neighbours(shape, changes):
    assert [padding.change(gemm(shape), padded) for padded in padding.neighbours(gemm(shape))] == changes


def advice(own, *padded):
    found = padding.advise(own, padded, CARD)
    return found and (found.padded.gemm.n, round(found.gain.value, 2), found.cause)


def test_the_smallest_padding_that_gains_about_the_most_is_advised():
    sizes = {50264: 1000, 50304: 900, 50432: 895}
    padded = [timed(f"bf16:8192x{n}x768", time_us) for n, time_us in sizes.items()]
    assert advice(timed("bf16:8192x50257x768", 6300), *padded) == (50304, 7.0, "alignment")


@pytest.mark.parametrize(("size", "paddings", "advised"), [(50257, (50264, 50304), 50304), (1001, (1008, 1024), 1008)])
def test_among_equals_whole_tiles_are_advised_only_where_they_add_next_to_nothing(size, paddings, advised):
    padded = [timed(f"bf16:8192x{n}x768", 900) for n in paddings]
    assert advice(timed(f"bf16:8192x{size}x768", 6300), *padded)[0] == advised


def test_a_padded_leading_dimension_does_not_align_the_ends_of_rows():
    own, padded = timed("bf16:8192x50257x768:ldc=50304", 6300), timed("bf16:8192x50264x768:ldc=50304", 900, "other")
    assert advice(own, padded) == (50264, 7.0, "alignment")


def test_a_small_or_noisy_gain_is_not_promised():
    assert advice(timed("bf16:8192x50257x768:ldc=50304", 920), timed("bf16:8192x50304x768", 900)) is None
    assert advice(timed("bf16:1024x1001x768", 110, spread=0.1), timed("bf16:1024x1008x768", 100)) is None


def test_alignment_is_not_blamed_where_aligning_alone_gains_nothing():
    padded = timed("bf16:128x1008x768", 100), timed("bf16:128x1024x768", 50, "other_kernel")
    assert advice(timed("bf16:128x1001x768", 100), *padded) == (1024, 2.0, "a change of kernel")


@pytest.mark.parametrize(("n", "cause"), [(960, "partial tiles"), (1000, "alignment or partial tiles")])
def test_the_cause_where_the_kernel_stays_the_same(n, cause):
    assert advice(timed(f"bf16:128x{n}x768", 120), timed("bf16:128x1024x768", 100)) == (1024, 1.2, cause)


def test_a_last_partial_wave():
    def one_block_an_sm(timing):
        return timing.model_copy(update={"kernels": (timing.kernels[0].model_copy(update={"shared_bytes": 200_000}),)})

    own = one_block_an_sm(timed("bf16:1536x1496x768", 100, "nvjet_sm90_tst_128x128_64x6_2x1_v_bz_TNT"))
    padded = one_block_an_sm(timed("bf16:1536x1536x768", 70, "nvjet_sm90_tst_144x128_64x6_2x1_v_bz_TNT"))
    assert (padding.waves(own, CARD), padding.waves(padded, CARD)) == (144 / 132, 1)
    assert advice(own, padded) == (1536, 1.43, "a last partial wave")


def test_waves_count_the_registers_of_one_scheduler():
    """The SM has registers for five such blocks, but a scheduler for only six warps."""
    timing = timed("bf16:4096", 180)
    launch = {"grid": (4 * 132, 1, 1), "block": (160, 1, 1), "registers": 80, "shared_bytes": 0}
    assert (
        padding.waves(timing.model_copy(update={"kernels": (timing.kernels[0].model_copy(update=launch),)}), CARD) == 1
    )


def test_the_bound_follows_the_roofline():
    assert shapes.bound(CARD, timed("bf16:1x4096x4096", 12)) == "memory"
    assert shapes.bound(CARD, timed("bf16:4096", 180)) == "arithmetic"
    assert shapes.bound(made_up.card(capability=(99, 0)), timed("bf16:4096", 180)) == "unknown"
    # 64 rows keep the CUDA cores busy, but not the tensor cores.
    assert shapes.bound(CARD, timed("f32:64x4096x4096", 50, tensor="no")) == "arithmetic"
    assert shapes.bound(CARD, timed("tf32:64x4096x4096", 25)) == "memory"


def test_shapes_rank_by_count_times_time():
    rare, frequent = timed("bf16:1024x1001x768", 700), timed("bf16:1024", 13)
    listed = Shape(gemm=rare.gemm, name="<b>head"), Shape(gemm=frequent.gemm, count=100), Shape(gemm=gemm("f16:1"))
    results = ShapeResult(timing=rare, padded=(timed("bf16:1024x1008x768", 100),)), ShapeResult(timing=frequent)
    run = made_up.run(ShapesSpec(source=FileSource(file="-x.csv"), shapes=listed), results)
    assert figures.verdict(run) == (
        "bf16 1024³ takes the most time: 65% of the 2.00 ms that 2 of 3 shapes take, at 165 TFLOP/s (15% of peak). "
        "Padding N to 1008 makes <b>head (bf16 1024×1001×768) 7.00× ± 0.04 as fast and saves 600 µs (30% of all); "
        "the cause is alignment to 16 bytes."
    )
    assert figures.table(run)[["share_percent", "pad"]].to_numpy().tolist() == [[65, ""], [35, "N to 1008"]]
    assert all(
        "&lt;b&gt;head" in " ".join(chart.layout.yaxis.ticktext) for chart in figures.summary(run).figures().values()
    )
    assert set(read(to_csv(figures.table(run))).shapes) == set(listed[:2])
    assert run.command == "gemmscope shapes ./-x.csv"


def test_small_shares_are_not_rounded_away():
    timings = [timed("bf16:8192", 10_000), *(timed(f"bf16:{128 * step}", 1) for step in range(1, 14))]
    spec = ShapesSpec(source=FileSource(file="f"), shapes=[Shape(gemm=timing.gemm) for timing in timings])
    run = made_up.run(spec, [ShapeResult(timing=timing) for timing in timings])
    chart = figures.summary(run).figures()["ranking"]
    assert "takes the most time: over 99% of" in figures.verdict(run)
    assert "7 further shapes with under 1% of the time" in chart.layout.annotations[-1].text
    assert (chart.layout.xaxis.title.text, chart.data[0].x[0]) == ("Count × time (ms)", pytest.approx(10))


def test_a_refused_shape_is_told_the_padding_that_runs():
    refused = Failure(subject="it", message="cuBLAS refuses this", refused=True)
    point = Point(shapes=(gemm("i8:4096x4095x4095"),))
    (failure,) = gather(point, [refused, timed("i8:4096", 100)])
    assert failure.message.endswith("Pad N to 4096 and K to 4096, and it runs in 100 µs")


def test_a_neighbour_is_reported_only_if_its_result_is_wrong():
    point, own = Point(shapes=(gemm("f16:4095x128x128"),)), timed("f16:4095x128x128", 1)
    refused, wrong = (Failure(subject="padded", message="no", refused=is_refused) for is_refused in (True, False))
    assert gather(point, [own, refused]) == [ShapeResult(timing=own)]
    assert gather(point, [own, wrong]) == [ShapeResult(timing=own), wrong]


def test_small_shapes_share_a_point_and_large_ones_do_not():
    listed = [Shape(gemm=gemm(f"f16:{size}")) for size in (*range(128, 13 * 128, 128), 32768, 64)]
    spec = ShapesSpec(source=FileSource(file="f"), shapes=listed)
    assert [len(point.shapes) for point in points(made_up.run(spec, []))] == [10, 2, 1, 1]
    sustained = spec.model_copy(update={"method": Method(pace="sustained")})
    assert len(points(made_up.run(sustained, []))) == 14


@pytest.mark.parametrize(("column_major", "changes"), [(False, "N to 50304"), (True, "M to 50304 (column-major)")])
def test_one_size_gets_one_padding_in_the_users_letters(column_major, changes):
    times = {"8192x{}x768": (6300, 900, 899), "8192x768x{}:layout=NN": (6000, 1000, 900)}
    results = []
    for size, lengths in times.items():
        own, *padded = (
            timed(f"bf16:{size.format(n)}", us) for n, us in zip((50257, 50264, 50304), lengths, strict=True)
        )
        results.append(ShapeResult(timing=own, padded=padded))
    source = FileSource(file="f", column_major=column_major)
    run = made_up.run(ShapesSpec(source=source, shapes=[Shape(gemm=result.timing.gemm) for result in results]), results)
    forward, backward = figures.table(run)["pad"]
    assert forward == changes and backward.startswith("K to 50304")


def test_the_rows_of_groups_are_never_padded():
    gemm = Gemm.parse("cublas:bf16:1000x2880x2880:groups=32")
    assert [other.size_label for other in padding.neighbours(gemm)] == ["1000×2944×2944", "1000×3072×3072"]
    assert padding.with_sizes(gemm, {1000: 1024}) == gemm and padding.sizes_of(gemm) == {2880}
    assert padding.neighbours(Gemm.parse("cublas:bf16:120x1536x2048:groups=128")) == []
