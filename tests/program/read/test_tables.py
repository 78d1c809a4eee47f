import gzip
import io
import time

import pandas as pd
import pytest

from gemmscope.core.base import Refusal
from gemmscope.present.spreadsheet import to_csv
from gemmscope.program.read import files
from gemmscope.program.shapes.figures import listing
from tests.program.read.writing import api_call, counts, lt_call, read, typed

CLEAN = "name,m,n,k,dtype,count\nhead,8192,50257,768,bf16,1\nup,1,32000,4096,f16,1200\n"
RIGHT = {"cublas:bf16:8192x50257x768": 1, "cublas:f16:1x32000x4096": 1200}
FRAME = pd.read_csv(io.StringIO(CLEAN))
FLOATS = FRAME.astype(dict.fromkeys(["m", "n", "k", "count"], float))

AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", " , "),
    "columns lined up": FRAME.to_string(index=False),
    "markdown": "```\n" + CLEAN.replace(",", " | ").replace("count", "count\n--: | ---") + "```",
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "printed by pandas": f"{FRAME}\n\n[2 rows x 6 columns]",
    "windows-1252": CLEAN.replace("head", "Größe ×2").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzipped": gzip.compress(CLEAN.encode()),
    "one shape column": 'Shape,dtype,count\n8192x50257x768,bf16,1\n"(1, 32000, 4096)",f16,1200',
    "printed tuples": "    shape dtype count\n0 (8192, 50257, 768) bf16 1\n1 [1, 32000, 4096] f16 1200",
    "another order": "M×K×N;dtype;count\n8192 × 768 × 50257;bf16;1\nM=1 N=32000 K=4096;f16;1200",
    "upper case": CLEAN.upper(),
    "other order": FRAME[FRAME.columns[::-1]].to_csv(index=False),
    "title and empty rows": "sep=;\nSizes M N K of the decoder;;\n\n"
    + CLEAN.replace(",", ";").replace("\n", "\n;;;;;\n"),
    "explained headings": CLEAN.replace("m,n,k,dtype,count", "M (tokens),N [out],dim_k,Precision,# calls"),
    "pandas index": FRAME.to_csv(),
    "pandas floats": FLOATS.to_csv(),
    "decimal commas": FLOATS.to_csv(sep=";", decimal=","),
    "numpy exponents": FLOATS.to_csv(float_format="%.18e"),
    "thousands commas": 'm,n,k,dtype,count\n"8,192","50,257",768,bf16,1\n1,"32,000","4,096.00",f16,"1,200"',
    "thousands points": "m;n;k;dtype;count\n8.192;50.257;768;bf16;1\n1;32.000;4.096;f16;1.200",
    "thousands spaces": "m;n;k;dtype;count\n8 192;50\u202f257;768;bf16;1\n1;32'000;4_096;f16;1\xa0200",
    "full-width digits": CLEAN.replace("8192", "８１９２"),
    "torch": CLEAN.replace("bf16", "torch.bfloat16").replace("f16", "half"),
    "cuda": CLEAN.replace("bf16", "CUDA_R_16BF").replace("f16", "FP16"),
    "quoted": FRAME.assign(notes='a, "b"\nc').to_csv(quoting=1),
    "two tables": "m,n,k,dtype\n8192,50257,768,bf16\ncount,k,n,m\n1200,4096,32000,1",
    "repeated rows": CLEAN.replace("1200", "1000") + "down,1,32000,4096,f16,200",
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_table_as_people_save_it_reads_as_the_clean_one(form):
    assert counts(AS_PEOPLE_SAVE_IT[form]) == RIGHT
    assert not read(AS_PEOPLE_SAVE_IT[form]).skipped


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("x,0,2,3,f16,1", "m is 0"),
        ("x,1,-2,3,f16,1", "n is -2"),
        ("x,1,2,,f16,1", "it has no K"),
        ("x,1,2,3.5,f16,1", "not a whole number"),
        ("x,1,2,#REF!,f16,1", "not a whole number"),
        ("x,1,2,3000000000,f16,1", "2147483647"),
        ("x,1,5.03E+04,3,f16,1", "may have lost digits"),
        ("x,1,2,768.000,f16,1", "thousands or decimals"),
        ("x,1,2,3,f16,1.500", "thousands or decimals"),
        ("x,8,192,50,257,768,f16,1", "8 cells, and the header has 6"),
        ("x,1,2,3,int4,1", "the precision 'int4'"),
        ("x,1,2,3,f16,0", "count is 0"),
        ("Total,8193,82257,4864,,1201", "sums up other rows"),
    ],
)
def test_a_bad_row_is_skipped_with_its_line_and_reason(row, reason):
    understood = read(f"{CLEAN}\n{row}\n")
    assert {str(shape.gemm): shape.count for shape in understood.shapes} == RIGHT
    (skipped,) = understood.skipped
    assert skipped.line == 5 and reason in skipped.reason
    assert understood.notes[0] == "Skipped: 1 row"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "it is empty"),
        ("rows,columns\n1,2", "columns named M, N and K"),
        ("m,n,k\n", "no GEMM"),
        ("m,n,k\n0,1,1", "line 2: m is 0"),
        ("m,n,k,M\n1,2,3,4", "'m' and 'M' both give m"),
        (b"PK\x03\x04\x81\x8d\xff", "not text"),
        (CLEAN.replace("head", '"head'), "quotation marks from line 2"),
        ("m,n,k\n" + "9" * 200_000, "line 2 has 100,000 characters"),
        ("m,n,k\n" + "a,b,c\n" * 6000, "more than 5,000 of its rows"),
        ("m,n,k,count\n" + "1,1,1,1e15\n" * 2, "add up to more than"),
    ],
    ids=range(10),
)
def test_a_table_that_cannot_be_read_names_the_cause(content, cause):
    with pytest.raises(Refusal, match=f"cannot read f: .*{cause}"):
        read(content)


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(Refusal, match="larger than 200 MB"):
        read(bytes(files.MOST_BYTES + 1))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_table_of_too_many_lines_is_refused_at_once(ending, monkeypatch):
    started = time.process_time()
    with pytest.raises(Refusal, match="more than 5,000,000 lines"):
        read(f"m,n,k{ending}" + f"1,2,3{ending}" * 5_000_000)
    assert time.process_time() - started < 2
    monkeypatch.setattr("gemmscope.program.read.table._MOST_LINES", 3)
    assert counts(f"m,n,k{ending}" + f"1,2,3{ending}" * 2) == {"cublas:f16:1x2x3": 2}


@pytest.mark.parametrize("columns", ["layout\nTN", "a_t,b_t\ntrue,false", "transA,transB\nCUBLAS_OP_T,N", "ta\n1"])
def test_column_major_swaps_the_operands(columns):
    table = "m,n,k,lda," + columns.replace("\n", "\n10,20,30,40,")
    assert counts(table) == {"cublas:f16:10x20x30:layout=TN:lda=40": 1}
    assert counts(table, column_major=True) == {"cublas:f16:20x10x30:ldb=40": 1}


@pytest.mark.parametrize(
    ("table", "gemm"),
    [
        ("B,M,N,K\n4,10,20,30", "f16:10x20x30:batch=4"),
        ("Shape (B×M×N×K)\n4x10x20x30", "f16:10x20x30:batch=4"),
        ("m,n,k,A,B,C\n10,20,30,f32:row,f32:row,f32:row", "f32:10x20x30:layout=NN"),
        ("m,n,k,A,B,C,beta\n10,20,30,f16:column,f16:row,f32:column,0.5", "f16:20x10x30:layout=TN:beta=1:out=f32"),
        ("m,n,k,a_type,b_type,d_type,compute_type\n10,20,30,f16_r,f16_r,f32_r,f32_r", "f16:10x20x30:out=f32"),
        ("m,n,k,d_type\n10,20,30,bf16", "bf16:10x20x30"),
        ("m,n,k,activation_type,bias_vector\n10,20,30,gelu,1", "f16:10x20x30:epilogue=bias-gelu"),
    ],
)
def test_other_tools_columns(table, gemm):
    assert counts(table) == {f"cublas:{gemm}": 1}


@pytest.mark.parametrize("name", ["Größe ×2", "é", "注意力", "章溃抄烦", "µ²→"])
def test_utf_8_is_never_taken_for_windows_1252(name):
    assert read(f"name,m,n,k\n{name},1,2,3").shapes[0].name == name


def test_a_negative_number_of_groups_is_no_dense_gemm():
    understood = read("m,n,k,groups\n64,32,16,1\n64,32,16,-3\n")
    assert understood.shapes[0].count == 1 and "groups" in understood.skipped[0].reason


def test_a_frame_that_pandas_cut_short_says_so():
    frame = pd.DataFrame({"m": range(1, 100), "n": 2, "k": 3})
    assert "to_string()" in read(repr(frame)).skipped[0].reason


@pytest.mark.parametrize(
    ("cause", "different"), [("5,000 distinct shapes", 6000), ("300,000 different lines", 310_000)]
)
def test_a_table_of_a_million_rows_is_refused_in_seconds_whatever_comes_last(cause, different):
    table = "m,n,k\n" + "1,2,3\n" * (1_000_000 - different) + "".join(f"{m},1,1\n" for m in range(1, different))
    started = time.process_time()
    with pytest.raises(Refusal, match=cause):
        read(table)
    assert time.process_time() - started < 6


def test_superscripts_are_no_digits_and_stay_in_a_name():
    found = read("name,m,n,k\nQKᵀ in m²,１２８,2,3\npower,2¹³,2,3")
    assert [(shape.name, shape.gemm.m) for shape in found.shapes] == [("QKᵀ in m²", 128)]
    assert "not a whole number" in found.skipped[0].reason


def test_a_repeated_line_counts_under_the_header_that_is_above_it():
    assert counts("m,n,k\n" + "1,2,3\n" * 3 + "k,n,m\n" + "1,2,3\n" * 2) == {
        "cublas:f16:1x2x3": 3,
        "cublas:f16:3x2x1": 2,
    }


def test_what_is_assumed_or_ignored_is_said():
    understood = read("m,n,k,mode,owner\n1,2,3,training,me", dtype="tf32")
    assert str(understood.shapes[0].gemm) == "cublas:f32:1x2x3:mode=tf32"
    for words in ("so tf32 is taken", "row-major NT", "mode that is none of cuBLAS's", "Ignored columns: owner"):
        assert any(words in note for note in understood.notes)


def test_equal_shapes_share_their_names():
    (shape,) = read("name,m,n,k\nq,1,2,3\nk,1,2,3\nq,1,2,3").shapes
    assert (shape.name, shape.count) == ("q, k", 3)


def test_the_list_reads_back_as_the_same_shapes():
    log = api_call(lda=40, mode="TF32_TENSOR_OP_MATH") * 2 + api_call("HgemmBatched", trans="NT", batchCount=7)
    log += lt_call(operation="transa=OP_T epilogue=EPILOGUE_BIAS smCountTarget=8").replace("beta=0", "beta=1")
    log += api_call("GemmEx", A="POINTER (IN HEX:0x0x7fa435e05002)", **typed("16F", "32F"))
    shapes = read(log).shapes
    assert read(to_csv(listing(shapes))).shapes == shapes


@pytest.mark.parametrize(
    ("row", "on_mma"),
    [
        ("f32,tf32,", ["mma:tf32:64"]),
        ("f32,,32f-fast-tf32", ["mma:tf32:64"]),
        ("f16,tf32,", ["mma:f16:64"]),
        ("c64,tf32,", []),
    ],
)
def test_another_kernel_runs_a_call_in_the_precision_that_cublas_did(row, on_mma):
    understood = read(f"m,n,k,dtype,mode,compute\n8,8,8,bf16,,\n64,64,64,{row}\n").on("mma")
    assert [str(shape.gemm) for shape in understood.shapes] == ["mma:bf16:8", *on_mma]
