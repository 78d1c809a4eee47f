"""Families of shapes for the benchmark. They are drawn at random, so that no kernel can be tuned to them."""

import random
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.integers import rounded_up
from gemmscope.core.scales import BLOCK_SCALED_ROWS

_CASES_PER_FAMILY = 12
# Hidden and feed-forward widths of open language models.
_WIDTHS = (2048, 2560, 3072, 3584, 4096, 5120, 6144, 7168, 8192, 11008, 12288, 13824, 14336, 18944, 28672)
_MOST_WEIGHTS = 8192 * 28672

# Experts, experts per token, and the hidden and each expert's feed-forward width, of open mixtures of experts.
_MIXTURES = (
    (8, 2, 4096, 14336),
    (8, 2, 6144, 16384),
    (16, 2, 4096, 6400),
    (16, 1, 5120, 8192),
    (32, 4, 2880, 2880),
    (60, 4, 2048, 1408),
    (64, 8, 2048, 1024),
    (64, 6, 2048, 1408),
    (64, 8, 3584, 2560),
    (128, 8, 2048, 768),
    (128, 4, 2880, 2880),
    (128, 8, 4096, 1536),
    (160, 6, 5120, 1536),
    (256, 8, 2048, 512),
    (256, 8, 3072, 1536),
)

Size = tuple[int, int, int]


class Family(Frozen):
    name: Annotated[str, Field(max_length=64)]
    cases: Annotated[tuple[Gemm, ...], Field(min_length=1, max_length=100)]
    inputs: Literal["random", "uneven"] = "random"
    torch: bool = False
    """Its cases have groups, and torch._grouped_mm is timed with them."""

    @property
    def peers(self) -> tuple[Gemm, ...]:
        return tuple(case.replace(kernel="torch") for case in self.cases) if self.torch else ()

    @property
    def method(self) -> Method:
        """A model's weights do not stay in L2 from one use to the next."""
        return Method(l2="cold", fill=self.inputs)


def _weights(rng: random.Random) -> tuple[int, int]:
    return rng.choice([(n, k) for n in _WIDTHS for k in _WIDTHS if n * k <= _MOST_WEIGHTS and min(n, k) <= 8192])


def _decode(rng: random.Random) -> Size:
    return rng.choice([2 ** rng.randint(0, 7), rng.randint(1, 128)]), *_weights(rng)


def _prefill(rng: random.Random) -> Size:
    return 64 * round(2 ** rng.uniform(2, 7)), *_weights(rng)


def _multiples_of_8(rng: random.Random) -> Size:
    return 8 * rng.randint(32, 768), 8 * rng.randint(32, 768), 8 * rng.randint(32, 768)


def _multiples_of_16(rng: random.Random) -> Size:
    return 16 * rng.randint(16, 384), 16 * rng.randint(16, 384), 16 * rng.randint(16, 384)


def _padded_decode(rng: random.Random) -> Size:
    m, n, k = _decode(rng)
    return rounded_up(m, BLOCK_SCALED_ROWS), n, k


def _any_size(rng: random.Random) -> Size:
    step = rng.choice([1, 8, 64])
    m, n, k = (rng.randrange(256, 4097, step) for _ in range(3))
    return m, n, k


def _training(rng: random.Random) -> Size:
    return 256 * rng.randint(8, 24), 256 * rng.randint(3, 16), 256 * rng.randint(3, 16)


def _expert_layer(rng: random.Random, tokens: int) -> Gemm:
    """The gate and up projections as one, or the down projection."""
    groups, per_token, hidden, inner = rng.choice(_MIXTURES)
    n, k = rng.choice([(2 * inner, hidden), (hidden, inner)])
    skew = rng.choice([0.2, 0.5, 1])
    return Gemm(kernel="wgmma", dtype="bf16", m=tokens * per_token, n=n, k=k, groups=groups, skew=skew)


def _dense(notation: str, draw: Callable[[random.Random], Size]) -> Callable[[random.Random], Gemm]:
    """`notation` has {} where the size goes."""
    return lambda rng: Gemm.parse(notation.format("x".join(map(str, draw(rng)))))


def _experts(least: float, most: float) -> Callable[[random.Random], Gemm]:
    """Their tokens are drawn between those powers of two."""
    return lambda rng: _expert_layer(rng, round(2 ** rng.uniform(least, most)))


_UNEVEN = "f32 hybrid, uneven values"
_BY_BLOCK = "wgmma:fp8:{}:scaling=block"
# A new one goes last, so that a seed keeps its shapes.
FAMILIES = {
    "bf16 decode": _dense("wgmma:bf16:{}", _decode),
    "bf16 prefill and training": _dense("wgmma:bf16:{}", _prefill),
    "bf16 random": _dense("wgmma:bf16:{}", _multiples_of_8),
    "f32 random": _dense("simt:f32:{}", _any_size),
    "f64 random": _dense("mma:f64:{}", _any_size),
    _UNEVEN: _dense("hybrid:f32:{}", _training),
    "bf16 experts, decode": _experts(0, 8),
    "bf16 experts, training": _experts(10, 13.5),
    "fp8 by block, decode": _dense(_BY_BLOCK, _padded_decode),
    "fp8 by block, prefill": _dense(_BY_BLOCK, _prefill),
    "fp8 by block, random": _dense(_BY_BLOCK, _multiples_of_16),
}


def drawn(seed: int, taken: tuple[Gemm, ...] = (), torch: bool = False) -> tuple[Family, ...]:
    """No shape comes twice, or is among those `taken`: a run holds one time for each GEMM."""
    rng, seen, families = random.Random(seed), {(gemm.m, gemm.n, gemm.k) for gemm in taken}, []
    for name, draw in FAMILIES.items():
        cases: list[Gemm] = []
        while len(cases) < _CASES_PER_FAMILY:
            case = draw(rng)
            if (size := (case.m, case.n, case.k)) not in seen:
                seen.add(size)
                cases.append(case)
        with_torch = torch and cases[0].groups is not None
        families.append(
            Family(name=name, cases=tuple(cases), inputs="uneven" if name == _UNEVEN else "random", torch=with_torch)
        )
    return tuple(families)
