"""A file with either kind of log in it, or both, among any other output.

It is searched as bytes, since a program's own output may be in any encoding.
"""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.program.read import cublas_log, cublaslt_log
from gemmscope.program.read.calls import ReadCall, Record
from gemmscope.program.read.tally import Tally, Understood
from gemmscope.program.shapes.spec import MOST_SHAPES

# As a log has them once it has passed through a web page or a chat: in UTF-8, then in Windows-1252.
_NO_BREAK_SPACES = ("\xa0".encode(), "\u202f".encode(), b"\xa0")
_GRAPHS = "A call captured in a CUDA graph is logged once, however often it runs: `gemmscope trace` counts executions"
_NO_BETA = "This log does not hold beta, so 0 is taken: CUBLASLT_LOG_LEVEL=2 has it"
_UNSEEN = "This log misses direct cuBLASLt calls, such as PyTorch's Linear with a bias: CUBLASLT_LOG_LEVEL=2 has them"


def read(content: bytes) -> Understood | None:
    """None if it holds no log."""
    if not (b"cuBLAS" in content or cublaslt_log.MARK in content):
        return None
    for space in _NO_BREAK_SPACES:
        content = content.replace(space, b" ")
    has_api, has_lt = cublas_log.MARK in content, cublaslt_log.MARK in content
    tally = Tally("call")
    if has_api and has_lt:
        _count_both(content, tally)
        return tally.understood("a cuBLAS and cuBLASLt log", _GRAPHS)
    if has_api:
        for gemm, remarks in _replays(content, cublas_log.records(content), cublas_log.interpret, tally):
            tally.add(gemm, remarks=remarks)
        return tally.understood("a cuBLAS log", _UNSEEN, _NO_BETA, _GRAPHS)
    if not has_lt:
        return None
    if b"[Trace][" not in content:
        raise Refusal("it is a cuBLASLt log with no Trace line: set CUBLASLT_LOG_LEVEL=2, and run a GEMM")
    sm_count = cublaslt_log.likely_sm_count(content)

    def interpret(record: Record) -> ReadCall:
        return cublaslt_log.on_whole_gpu(cublaslt_log.interpret(record), sm_count)

    for gemm, remarks in _replays(content, cublaslt_log.records(content), interpret, tally):
        tally.add(gemm, remarks=remarks)
    whole = [f"The SM count target of {sm_count} is taken to mean the whole GPU"] if sm_count else []
    return tally.understood("a cuBLASLt log", _GRAPHS, *whole)


def _count_both(content: bytes, tally: Tally) -> None:
    """cuBLAS passes its GEMMs on to cuBLASLt, so these stand twice: once with the math mode, and once with beta."""
    passed_on = _replays(content, cublaslt_log.records(content, direct=False), cublaslt_log.interpret, Tally("call"))
    with_beta = collections.Counter(_size(gemm) for gemm, _ in passed_on if gemm.beta)
    accumulating = functools.lru_cache(MOST_SHAPES)(lambda gemm: gemm.replace(beta=1))
    for gemm, remarks in _replays(content, cublas_log.records(content), cublas_log.interpret, tally):
        if with_beta[_size(gemm)]:
            with_beta[_size(gemm)] -= 1
            gemm = accumulating(gemm)
        tally.add(gemm, remarks=remarks)
    direct = cublaslt_log.records(content, passed_on=False)
    for gemm, remarks in _replays(content, direct, cublaslt_log.interpret, tally):
        tally.add(gemm, remarks=remarks)


def _size(gemm: Gemm) -> tuple[object, ...]:
    return gemm.dtype, gemm.m, gemm.n, gemm.k, gemm.layout, gemm.batch


def _replays(
    content: bytes, records: Iterable[tuple[int, Record]], interpret: Callable[[Record], ReadCall], tally: Tally
) -> Iterator[ReadCall]:
    """Those that cannot be replayed go to the tally as skipped."""

    @functools.lru_cache(4 * MOST_SHAPES)
    def outcome_of(record: Record) -> ReadCall | str:
        try:
            return interpret(record)
        except Refusal as error:
            return str(error)

    line, counted_to = 1, 0
    for offset, record in records:
        outcome = outcome_of(record)
        if isinstance(outcome, str):
            line, counted_to = line + content.count(b"\n", counted_to, offset), offset
            tally.skip(line, outcome)
        else:
            yield outcome
