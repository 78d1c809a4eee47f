"""Seeded fuzzing: a damaged file gives shapes or a Refusal, and a sound one gives its own shapes."""

import contextlib
import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Method
from gemmscope.present.spreadsheet import to_csv
from gemmscope.program.shapes.figures import listing
from gemmscope.program.shapes.spec import FileSource
from tests.program.read.writing import api_call, lt_call, read, typed

SEEDS = {
    "table": 'Title\nname,m,n,k,dtype,transa,batch,count,lda\n"a, b",8192,"50,257",768,bf16,N,2,3,800\nc,1,2,3,,T,,,\n',
    "cuBLAS": api_call() + api_call("GemmStridedBatchedEx", batchCount=3, strideA=1, strideB=1, **typed()),
    "cuBLASLt": lt_call() + lt_call(name="TSTMatmul", attributes="batchCount=5 order=ORDER_ROW"),
}
PIECES = [*'\n\r\0",;\t|=[]- .e0', "9" * 30, "9" * 5000, "1e99", "-1", "nan", "²", "٣", "\ufeff", "$(id)", "m,n,k\n"]


def damaged(seed, generator):
    content = bytearray(seed.encode())
    for _ in range(generator.randint(1, 4)):
        at, other = generator.randint(0, len(content)), generator.randint(0, len(content))
        piece = generator.choice(
            [generator.choice(PIECES).encode(), generator.randbytes(1), content[other : other + 90]]
        )
        content[at : at + generator.choice([0, 0, 1, 3, 40, 4000])] = piece
    return bytes(content)


@pytest.mark.parametrize("kind", SEEDS)
def test_a_damaged_file_gives_a_valid_spec_or_a_refusal(kind):
    generator, outcomes = random.Random(kind), []
    for _ in range(600):
        content = damaged(SEEDS[kind], generator)
        try:
            read(content, column_major=generator.random() < 0.5).spec(FileSource(file="f"), Method())
            outcomes.append("read")
        except Refusal as error:
            assert len(str(error)) < 1000, content
            outcomes.append("refused")
    assert min(outcomes.count("read"), outcomes.count("refused")) > 10


@pytest.mark.parametrize(
    "content",
    [
        api_call()[:90] + "i! " * 300_000,
        api_call()[:90] * 10_000,
        lt_call()[:60] + "Adesc=[" * 100_000,
        lt_call(operation="a" * 900) * 1000,
        "m,n,k\n" + ("1" + ",000" * 20_000 + "\n") * 2,
        "m,n,k,dtype\n" + ("1,1,1," + "'" * 90_000 + "x\n") * 10,
        "m,n,k,name\n" + ("1,1,1," + "a " * 40_000 + "\n") * 10,
    ],
    ids=range(7),
)
def test_repetitive_input_takes_no_long_search(content):
    started = time.process_time()
    with contextlib.suppress(Refusal):
        read(content)
    assert time.process_time() - started < 2


SIZES = st.integers(1, 2**30)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(SIZES, SIZES, SIZES, st.sampled_from(["NN", "NT", "TN", "TT"]), st.integers(0, 9))
def test_a_call_reads_the_same_from_each_format(m, n, k, trans, spare):
    a, b = (m, k) if trans[0] == "N" else (k, m), (k, n) if trans[1] == "N" else (n, k)
    lda = a[0] + spare
    api = read(api_call("GemmEx", m, n, k, trans, lda=lda, **typed())).shapes
    operation = f"transa=OP_{trans[0]} transb=OP_{trans[1]}"
    assert read(lt_call(f"{a[0]} {a[1]} {lda}", f"{b[0]} {b[1]} {b[0]}", f"{m} {n} {m}", operation)).shapes == api
    assert read(f"m,n,k,layout,lda\n{m},{n},{k},{trans},{lda}", column_major=True, dtype="bf16").shapes == api
    assert read(to_csv(listing(api))).shapes == api
    assert api[0].gemm.cublas_call == f"{trans}, m={m}, n={n}, k={k}"
