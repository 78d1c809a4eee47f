"""Each route's constants, run through the instructions as the PTX manual defines them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmscope.questions.shuffle import bit_patterns, routes
from gemmscope.questions.shuffle.spec import MOST_SEED, ROUTE_NAMES, ShuffleSpec
from tests.questions.shuffle.permutations import SPECS, permuted, transposed_blocks

LANES = np.arange(32)


def pick_bytes(words, selectors):
    eight = np.ascontiguousarray(np.transpose(words)).view(np.uint8)
    digits = selectors[:, np.newaxis] >> 4 * np.arange(4) & 0xF
    return np.take_along_axis(eight, digits, axis=1).view(np.uint32).ravel()


def in_twos(words, table, form):
    packing, source_lane, unpacking = table.reshape(3, 2, 32)
    packed = words if form == "whole" else [pick_bytes(words, selector) for selector in packing]
    fetched = [packed[0][LANES if form == "half" else source_lane[0]], packed[1][source_lane[1]]]
    return np.array([pick_bytes(fetched, selector) for selector in unpacking])


def operand(registers, blocks_down, dtype):
    """Registers hold 8 rows of 16 bytes each, and go down the matrix before they go along K."""
    blocks = [register.view(dtype).reshape(8, -1) for register in registers]
    return np.hstack([np.vstack(blocks[at : at + blocks_down]) for at in range(0, len(blocks), blocks_down)]).astype(
        float
    )


def product(words, table, kind, side):
    dtype = np.float16 if kind == "f16" else np.uint8
    planes = [
        operand(words, 2, dtype) @ operand(part, 1, dtype).T
        if side == "columns"
        else operand(part, 2, dtype) @ operand(words, 1, dtype).T
        for part in np.split(table, 1 if kind == "f16" else 2)
    ]
    values = planes[0].astype(np.float16) if kind == "f16" else (planes[0] + 256 * planes[1]).astype(np.uint16)
    return np.ascontiguousarray(values).view(np.uint32).reshape(2, 32)


def emulate(plan, tile):
    kind, _, form = plan.operation.partition("_")
    if kind == "movmatrix":
        return transposed_blocks(tile.reshape(16, 8)).ravel()
    if form == "values":
        return tile[plan.constants].reshape(2, 2, 32).transpose(0, 2, 1).ravel()
    words = tile.view(np.uint32).reshape(2, 32)
    for table in np.split(plan.constants, 2 if form in ("both", "twice") else 1):
        words = product(words, table, kind, form) if kind in ("f16", "i8") else in_twos(words, table, form)
    return words.view(np.uint16).ravel()


def check(spec):
    tile = bit_patterns.ordinary_tile()
    for route in ROUTE_NAMES:
        if not routes.why_unavailable(route, spec, (9, 0)):
            plan, expected = routes.plan(route, spec), permuted(tile, spec, route)
            np.testing.assert_array_equal(tile[plan.came_from], expected, err_msg=route)
            np.testing.assert_array_equal(emulate(plan, tile), expected, err_msg=route)


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: " ".join(spec.arguments()))
def test_the_constants_give_numpys_permutation(spec):
    check(spec)


@settings(max_examples=40, deadline=None)
@given(st.integers(0, MOST_SEED), st.sampled_from(["columns", "rows", "both"]))
def test_any_random_permutation_has_constants(seed, axis):
    check(ShuffleSpec(permutation="random", axis=axis, seed=seed))


@pytest.mark.parametrize(
    ("spec", "mma", "shfl"),
    [
        (ShuffleSpec(), "1 HMMA", "2 SHFL + 2 PRMT"),
        (ShuffleSpec(permutation="rotate"), "1 HMMA", "1 SHFL + 4 PRMT"),
        (ShuffleSpec(permutation="rotate", axis="rows"), "1 HMMA", "2 SHFL + 2 PRMT"),
        (ShuffleSpec(permutation="transpose"), "1 HMMA", "2 SHFL + 4 PRMT"),
        (ShuffleSpec(permutation="random", axis="both"), "2 HMMA", "4 SHFL + 8 PRMT"),
    ],
)
def test_no_route_carries_work_that_the_permutation_does_not_need(spec, mma, shfl):
    assert (routes.plan("mma-f16", spec).instructions, routes.plan("shfl", spec).instructions) == (mma, shfl)


def test_exactness_tells_a_changed_value_from_spoiled_neighbours():
    came_from = np.arange(128)[::-1]
    arrived = bit_patterns.every_pattern()[:, came_from]
    arrived[0x8000, 127] = 0
    arrived[0x7C00, 3:6] = 0x7FFF
    outcomes = {outcome.values: outcome for outcome in bit_patterns.exactness(arrived, came_from)}
    assert sum(outcome.patterns for outcome in outcomes.values()) == 65536
    assert [name for name, outcome in outcomes.items() if outcome.changed] == ["-0"]
    assert [name for name, outcome in outcomes.items() if outcome.spoiling] == ["infinity"]
    assert outcomes["-0"].became == (0,)
    assert (outcomes["infinity"].spoiling, outcomes["infinity"].most_spoiled) == (1, 3)
    assert outcomes["infinity"].spoiled_became == (0x7FFF,)
