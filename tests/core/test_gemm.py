import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import fastest_tensor_kernel, why_unavailable
from gemmscope.questions.overlap.spec import StreamSpec
from gemmscope.questions.sweep.spec import format_sizes, parse_series, parse_sizes


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("CUBLAS:F64:4096:Mode=Pedantic", "cublas:f64:4096:mode=pedantic"),
        (" wgmma : bf16 : 8192 × 50257 X 768 ", "wgmma:bf16:8192x50257x768"),
        ("cublas:tf32:1", "cublas:f32:1:mode=tf32"),
        ("simt:f32:8x8x8:batch=1:layout=tn", "simt:f32:8:layout=TN"),
        ("mma:f64:64:slim=yes", "mma:f64:64:slim=yes"),
    ],
)
def test_notation(typed, canonical):
    assert str(Gemm.parse(typed)) == canonical


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("cublas:f16", "KERNEL:DTYPE:SIZE"),
        ("cublas:f16:0", "out of range"),
        ("cublas:f16:-5", "out of range"),
        ("cublas:f16:2147483648", "out of range"),
        ("cublas:f16:big", "neither one whole number"),
        ("cublas:f16:64x64", "neither one whole number"),
        ("cutlass:f16:64", "no kernel 'cutlass'"),
        ("simt:f16:64", "simt has no f16"),
        ("simt:f32:64:mode=tf32", "a setting of cublas"),
        ("cublas:f64:64:compute=32f", "does not go with f64"),
        ("cublas:tf32:64:mode=pedantic", "takes no other mode"),
        ("cublas:f16:64:repeat=2", "'repeat' is not a key"),
        ("cublas:f16:64:batch=2:batch=3", "twice"),
        ("cublas:f16:64:batch=0", "batch"),
        ("cublas:f16:64:lda=63", "shorter than a stored row"),
    ],
)
def test_bad_notation_names_the_cause(typed, cause):
    with pytest.raises(Refusal, match=cause):
        Gemm.parse(typed)


def test_sizes_are_row_major():
    gemm = Gemm.parse("cublas:i8:2x3x5:layout=TN:batch=7:ldb=4")
    assert gemm.storage == ((5, 2, 2), (5, 3, 4), (2, 3, 3))
    assert gemm.operand_bytes == (70, 140, 168)
    assert gemm.flop == 420
    assert gemm.cublas_call == "NT, m=3, n=2, k=5"


_WORDS = "cublas simt mma wgmma f64 f32 tf32 f16 fp8 1 4096 8x9x10 -1 1e3 x = mode=tf32 layout=tt batch=2 repeat=9"
_PIECES = st.sampled_from([*_WORDS.split(), "sms=4", "slim=1", "compute=16f", "lda=99999", "batch=nan"]) | st.text()


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(["", "cublas:f16:", "simt:f32:64:"]), st.lists(_PIECES, max_size=5))
def test_any_text_is_refused_or_reads_back(start, pieces):
    text = start + ":".join(pieces)
    for parse in (parse_sizes, parse_series):
        with contextlib.suppress(Refusal):
            parse(text)
    try:
        slot = StreamSpec.parse(text)
    except Refusal:
        return
    assert StreamSpec.parse(str(slot)) == slot


def test_size_lists():
    assert parse_sizes("256..1500, 1; 4088..4097+4,256") == (1, 256, 512, 1024, 4088, 4092, 4096)


@pytest.mark.parametrize(
    ("typed", "sizes"),
    [
        ("8,192, 16,384", (8192, 16384)),
        ("16,384; 8,192", (8192, 16384)),
        ("512, 1,536, 128,256", (512, 1536, 128256)),
        ("4,096", (4096,)),
        ("2,048..8,192", (2048, 4096, 8192)),
        ("128,256,512", (128, 256, 512)),
        ("512,256, 128", (128, 256, 512)),
        ("100,200", (100, 200)),
        ("64,768", (64, 768)),
        ("1,100,768", (1, 100, 768)),
        ("8, 192", (8, 192)),
    ],
)
def test_a_comma_parts_sizes_or_thousands(typed, sizes):
    assert parse_sizes(typed) == sizes


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "not SIZE"),
        ("0..8", "must rise"),
        ("8..4", "must rise"),
        ("1..9+0", "the step"),
        ("8,192", "thousands separators"),
        ("50,257", "thousands separators"),
        ("8,192,16,384", "thousands separators"),
        ("1,024,2,048", "thousands separators"),
        ("1..16,384", "thousands separators"),
        ("1..2000000000+1", "at most 256"),
    ],
)
def test_bad_size_lists_name_the_cause(typed, cause):
    with pytest.raises(Refusal, match=cause):
        parse_sizes(typed)


@given(st.sets(st.integers(1, 40) | st.integers(100, 1100), min_size=1))
def test_size_lists_read_back(sizes):
    assert parse_sizes(format_sizes(sorted(sizes))) == tuple(sorted(sizes))


@pytest.mark.parametrize(
    ("capability", "f16", "f64"),
    [((7, 5), "wmma", "cublas"), ((8, 0), "mma", "mma"), ((9, 0), "wgmma", "mma"), ((10, 0), "mma", "mma")],
)
def test_the_default_tensor_kernel_is_the_fastest_that_the_gpu_runs(capability, f16, f64):
    assert (fastest_tensor_kernel("f16", capability), fastest_tensor_kernel("f64", capability)) == (f16, f64)


def test_an_unavailable_kernel_has_a_reason():
    assert why_unavailable("wgmma", "f16", (8, 6)) == "wgmma needs compute capability 9.0 exactly; this GPU has 8.6"


@pytest.mark.parametrize(("typed", "meant"), [("FP64", "f64"), ("fp32", "f32"), ("fp16", "f16"), ("int8", "i8")])
def test_a_precision_may_be_spelled_as_in_data_sheets(typed, meant):
    assert Gemm.parse(f"cublas:{typed}:64") == Gemm.parse(f"cublas:{meant}:64")


@pytest.mark.parametrize("notation", ["h2d:256", "h2d:1.2.3mb", "elementwise:4096", "cublas:bf16:64:workspace=32"])
def test_bytes_need_their_unit(notation):
    with pytest.raises(Refusal, match="not a size with its unit"):
        StreamSpec.parse(notation)


def test_sizes_and_output_types_may_be_spelled_as_people_do():
    assert str(StreamSpec.parse("h2d:1.5 GiB")) == "h2d:1536MiB" and str(StreamSpec.parse("h2d:2MB")) == "h2d:2000000B"
    assert str(Gemm.parse("cublas:bf16:64:out=float32:workspace=0")) == "cublas:bf16:64:out=f32:workspace=0B"


def test_an_input_that_a_batch_shares_is_stored_and_read_once():
    gemm = Gemm.parse("cublas:f16:2x3x5:batch=7:broadcast=B:lda=8")
    assert str(gemm) == "cublas:f16:2x3x5:batch=7:broadcast=b:lda=8"
    assert gemm.batch_strides == (16, 0, 6) and gemm.operand_bytes == (7 * 32, 30, 7 * 12)
    assert gemm.moved_bytes == 7 * 20 + 30 + 7 * 12 and gemm.flop == 7 * 60
    assert gemm.replace(broadcast="both").batch_strides == (0, 0, 6)
    assert gemm.on("wgmma") is None
    with pytest.raises(Refusal, match="needs batch=2 or more"):
        Gemm.parse("cublas:f16:64:broadcast=a")


def test_only_a_batch_of_one_says_that_it_is_batched():
    gemm = Gemm.parse("cublas:f16:64:batched=yes")
    assert gemm != Gemm.parse("cublas:f16:64") and gemm.batch_strides == (4096,) * 3
    assert (
        Gemm.parse("cublas:f16:64:batch=2:batched=yes") == gemm.replace(batch=2) == Gemm.parse("cublas:f16:64:batch=2")
    )
    assert str(gemm.on("wgmma")) == "wgmma:f16:64"


@pytest.mark.parametrize("notation", ["torch", "torch:repeat=2"])
def test_torch_on_a_stream_is_a_gemm_and_needs_its_size(notation):
    with pytest.raises(Refusal, match="write it as KERNEL:DTYPE:SIZE"):
        StreamSpec.parse(notation)
