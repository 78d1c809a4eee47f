"""The permutations in plain NumPy, and every spec that differs in kind."""

import numpy as np

from gemmscope.questions.shuffle import routes
from gemmscope.questions.shuffle.spec import ShuffleSpec

SPECS = [ShuffleSpec(permutation="transpose")] + [
    ShuffleSpec(permutation=permutation, axis=axis, seed=seed)
    for permutation, seeds in {"reverse": [0], "rotate": [0], "random": range(4)}.items()
    for seed in seeds
    for axis in ("columns", "rows", "both")
]


def transposed_blocks(tile):
    return np.vstack([tile[:8].T, tile[8:].T])


def permuted(places, spec, route):
    tile = places.reshape(16, 8)
    if spec.permutation == "transpose":
        return transposed_blocks(tile).ravel()
    if route.startswith("mma") and spec.axis == "rows":
        tile = transposed_blocks(tile)
    for axis in {"rows": [0], "columns": [1], "both": [0, 1]}[spec.axis]:
        shuffled = np.take(tile, routes.orders(spec)[axis], axis)
        tile = {"reverse": np.flip(tile, axis), "rotate": np.roll(tile, 1, axis), "random": shuffled}[spec.permutation]
    return tile.ravel()
