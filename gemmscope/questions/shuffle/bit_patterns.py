"""Tiles that carry every 16-bit pattern, and what a route did to them."""

import numpy as np

from gemmscope.questions.shuffle.spec import PLACES, Exactness, ValueClass

_PATTERNS = np.arange(2**16, dtype=np.uint16)
_MOST_EXAMPLES = 4


def ordinary_tile() -> np.ndarray:
    """The f16 numbers 1 to 128 as bits, by place."""
    return np.arange(1, PLACES + 1, dtype=np.float16).view(np.uint16)


def every_pattern() -> np.ndarray:
    """An ordinary tile for each pattern, which takes one of its places, each place in turn."""
    tiles = np.tile(ordinary_tile(), (len(_PATTERNS), 1))
    tiles[_PATTERNS, _PATTERNS % PLACES] = _PATTERNS
    return tiles


def exactness(arrived: np.ndarray, came_from: np.ndarray) -> tuple[Exactness, ...]:
    """`arrived` is what became of every_pattern() under the permutation `came_from`."""
    wrong = arrived != np.take(every_pattern(), came_from, axis=1)
    destination = np.argsort(came_from)[_PATTERNS % PLACES]
    changed = wrong[_PATTERNS, destination]
    wrong[_PATTERNS, destination] = False
    spoiled = wrong.sum(axis=1)
    return tuple(
        Exactness(
            values=name,
            patterns=int(members.sum()),
            changed=int(changed[members].sum()),
            became=_examples(arrived[_PATTERNS, destination][members & changed]),
            spoiling=int(np.count_nonzero(spoiled[members])),
            most_spoiled=int(spoiled[members].max()),
            spoiled_became=_examples(arrived[members & (spoiled > 0)][wrong[members & (spoiled > 0)]]),
        )
        for name, members in _classes().items()
    )


def _classes() -> dict[ValueClass, np.ndarray]:
    exponent, fraction = _PATTERNS >> 10 & 0x1F, _PATTERNS & 0x3FF
    return {
        "normal": (exponent > 0) & (exponent < 0x1F),
        "subnormal": (exponent == 0) & (fraction > 0),
        "+0": _PATTERNS == 0,
        "-0": _PATTERNS == 0x8000,
        "infinity": (exponent == 0x1F) & (fraction == 0),
        "NaN": (exponent == 0x1F) & (fraction > 0),
    }


def _examples(bits: np.ndarray) -> tuple[int, ...]:
    return tuple(np.unique(bits)[:_MOST_EXAMPLES].tolist())
