"""How each route of kernels/probes/shuffle.cu does a permutation: the operation, and the constants that it reads.

A place is 64 × register + 2 × lane + half. In an MMA's result, element [row, column] has place 8 × row + column.
"""

import collections
from typing import NamedTuple

import numpy as np

from gemmscope.core.registry import Capability
from gemmscope.probes.spec import Loop, Probe, Role, Term, Trial
from gemmscope.questions.shuffle.spec import (
    COLUMNS,
    MMA_ROUTES,
    PLACES,
    ROUTE_NAMES,
    ROWS,
    WARPS,
    Route,
    ShuffleSpec,
    locate,
)

SOURCE = "probes/shuffle.cu"

_OLDEST: dict[Route, Capability] = {"mma-f16": (8, 0), "mma-i8": (8, 0), "movmatrix": (7, 5)}
_TILES_PER_ROUND = 32
_CHAINS = 4
_WHOLE_REGISTERS = (0x3210, 0x7654)
_AS_RESULT = np.arange(PLACES).reshape(ROWS, COLUMNS)
_AS_OPERAND_B = _AS_RESULT.reshape(2, 8, 8).transpose(0, 2, 1).reshape(ROWS, COLUMNS)


class RoutePlan(NamedTuple):
    operation: str
    constants: np.ndarray
    """Words, [row, lane]."""
    came_from: np.ndarray
    """For each place, where NumPy says that its value comes from."""
    instructions: str

    def latency(self) -> Trial:
        return (Probe((self._role(1, chains=1),), WARPS),)

    def rate(self) -> Trial:
        return (Probe((self._role(WARPS),), WARPS),)

    def beside(self, other: "RoutePlan", warps: int) -> Trial:
        return (Probe((self._role(warps), other._role(WARPS - warps)), WARPS),)

    def _role(self, warps: int, chains: int = _CHAINS) -> Role:
        return Role(Loop(_TILES_PER_ROUND, (Term(self.operation, chains),)), warps)


def why_unavailable(route: Route, spec: ShuffleSpec, capability: Capability) -> str | None:
    if route == "movmatrix" and spec.permutation != "transpose":
        return "movmatrix cannot express this permutation: it only transposes 8×8 blocks"
    # Columns alone take only the k8 shape, which Turing has.
    only_k8 = route == "mma-f16" and spec.axis == "columns" and spec.permutation != "transpose"
    if capability < (oldest := (7, 5) if only_k8 else _OLDEST.get(route, (7, 0))):
        return "{} needs compute capability {}.{} or newer; this GPU has {}.{}".format(
            ROUTE_NAMES[route], *oldest, *capability
        )
    return None


def enters_as_operand_b(route: Route, spec: ShuffleSpec) -> bool:
    """One MMA moves rows only if the tile is its operand B, whose 8×8 blocks lie transposed in the registers."""
    return route in MMA_ROUTES and spec.axis == "rows"


def orders(spec: ShuffleSpec) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns in their new order."""
    random = np.random.default_rng(spec.seed)

    def order(count: int, moved: bool) -> np.ndarray:
        same = np.arange(count)
        choices = {"reverse": same[::-1], "rotate": np.roll(same, 1), "random": random.permutation(count)}
        return choices.get(spec.permutation, same) if moved else same

    return order(ROWS, spec.axis != "columns"), order(COLUMNS, spec.axis != "rows")


def plan(route: Route, spec: ShuffleSpec) -> RoutePlan:
    rows, columns = orders(spec)
    transposed = spec.permutation == "transpose" or enters_as_operand_b(route, spec)
    came_from = (_AS_OPERAND_B if transposed else _AS_RESULT)[rows][:, columns].ravel()
    if route in MMA_ROUTES:
        side = "rows" if transposed else spec.axis
        picks = {"columns": [columns], "rows": [rows], "both": [np.concatenate([columns, columns + COLUMNS]), rows]}
        kind, count = route.removeprefix("mma-"), len(picks[side])
        cost = f"{count} HMMA" if kind == "f16" else f"{2 * count} IMMA + {6 * count} PRMT"
        return RoutePlan(
            f"{kind}_{side}", np.vstack([_matrices(order, kind) for order in picks[side]]), came_from, cost
        )
    if route == "movmatrix":
        return RoutePlan("movmatrix", np.empty((0, 32), np.uint32), came_from, "2 MOVM")
    if _travel_in_twos(came_from):
        return _in_twos(route, came_from)
    if route == "shared":
        return RoutePlan("shared_values", _by_lane(came_from).T.astype(np.uint32), came_from, "2 STS + 4 LDS + 2 PRMT")
    # Rows alone and columns alone always move their values in twos.
    passes = [_exchange(places.ravel()) for places in (_AS_RESULT[rows], _AS_RESULT[:, columns])]
    return RoutePlan("shfl_twice", np.vstack(passes), came_from, "4 SHFL + 8 PRMT")


def _in_twos(route: Route, came_from: np.ndarray) -> RoutePlan:
    packing, source_lane, _ = (table := _exchange(came_from)).reshape(3, 2, 32)
    if (source_lane[0] == np.arange(32)).all():
        form, words, picks = "half", 1, 4
    elif (packing.T == _WHOLE_REGISTERS).all():
        form, words, picks = "whole", 2, 2
    else:
        form, words, picks = "packed", 2, 4
    moves = f"{words} SHFL" if route == "shfl" else f"{words} STS + {words} LDS"
    return RoutePlan(f"{route}_{form}", table, came_from, f"{moves} + {picks} PRMT")


def _by_lane(values: np.ndarray) -> np.ndarray:
    """From places to [lane, 2 × register + half]."""
    return values.reshape(2, 32, 2).transpose(1, 0, 2).reshape(32, 4)


def _matrices(order: np.ndarray, kind: str) -> np.ndarray:
    """The matrix of zeros and ones that picks `order`, as registers. For bytes, one for the low and the high."""
    picks = np.eye(len(order))[order]
    matrices = [picks.astype(np.float16)] if kind == "f16" else [np.kron(picks, b).astype(np.uint8) for b in np.eye(2)]
    # A register holds four words along K for each of eight rows of A, or columns of B. A's go down, then along K.
    return np.vstack(
        [
            matrix.view(np.uint32).reshape(len(order) // 8, 8, -1, 4).transpose(2, 0, 1, 3).reshape(-1, 32)
            for matrix in matrices
        ]
    )


def _journeys(came_from: np.ndarray) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """By source and target lane, the old and new slot of each value that travels between them."""
    journeys = collections.defaultdict(list)
    for (target, slot), place in np.ndenumerate(_by_lane(came_from)):
        register, lane, half = locate(int(place))
        journeys[lane, target].append((2 * register + half, slot))
    return journeys


def _travel_in_twos(came_from: np.ndarray) -> bool:
    return all(len(values) % 2 == 0 for values in _journeys(came_from).values())


def _exchange(came_from: np.ndarray) -> np.ndarray:
    """The table by which each lane packs, fetches and unpacks two words."""
    journeys = _journeys(came_from)
    words = [
        (lanes, sorted(values)[at : at + 2]) for lanes, values in journeys.items() for at in range(0, len(values), 2)
    ]
    # A ring's first word goes in the first turn: let it be one that stays in its lane, or else register 0.
    words.sort(key=lambda word: (word[0][0] != word[0][1], word[1]))
    packing, source_lane, unpacking = table = np.zeros((3, 2, 32), np.uint32)
    for ((source, target), values), turn in zip(words, _turns([lanes for lanes, _ in words]), strict=True):
        source_lane[turn, target] = source
        for half, (old_slot, new_slot) in enumerate(values):
            packing[turn, source] |= _selector(old_slot, half)
            unpacking[new_slot // 2, target] |= _selector(2 * turn + half, new_slot % 2)
    return table.reshape(6, 32)


def _selector(slot: int, half: int) -> int:
    """The digits that make PRMT put the `slot`th of four 16-bit values into one half of its result."""
    return (0x10 + 0x22 * slot) << 8 * half


def _turns(words: list[tuple[int, int]]) -> list[int]:
    """Which shuffle carries each (source, target), so that in each a lane sends one word and fetches one.

    Every lane sends two and fetches two, so the words form rings of even length, along which the turns alternate.
    """
    turns: dict[int, int] = {}
    for start in range(len(words)):
        word, turn = start, 0
        while word not in turns:
            turns[word] = turn
            word = next(
                other for other, lanes in enumerate(words) if other != word and lanes[turn] == words[word][turn]
            )
            turn = 1 - turn
    return [turns[word] for word in range(len(words))]
