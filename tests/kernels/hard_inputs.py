"""Pairs of f32 matrices, A[m,k] and B[k,n], on which hybrid has to keep its accuracy rule."""

import numpy as np


def ordinary(m, n, k):
    """Those that the tensor cores should take."""
    rng = np.random.default_rng(k)
    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
    pairs = {
        "normal": (a, b),
        "uniform": (rng.random((m, k)), rng.random((k, n))),
        "positive": (abs(a), abs(b)),
        "mean 100": (a + 100, b + 100),
        "lines from 2^-40 to 2^40": (a * _powers(rng, 40, (m, 1)), b * _powers(rng, 40, (1, n))),
        "some lines of zeros": (a * (rng.random((m, 1)) < 0.7), b * (rng.random((1, n)) < 0.7)),
        "small integers": (np.round(4 * a), np.round(4 * b)),
    }
    return _as_f32(pairs)


def within_range(m, n, k):
    """Sparse or uneven, which is no reason to leave the tensor cores."""
    rng = np.random.default_rng(k)
    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
    softmax = np.exp(6 * a) / np.exp(6 * a).sum(1, keepdims=True)
    pairs = {
        "after a ReLU": (np.maximum(a, 0), b),
        "masked gradients": (a * (rng.random(k) < 0.02), b),
        "outlier channels": (a * np.where(rng.random(k) < 0.01, 3000, 1), b),
        "a softmax": (softmax, b),
        "a softmax of positive values": (softmax, abs(b)),
        "lines down to subnormals": (a * 2.0 ** rng.integers(-135, 0, (m, 1)), b * 2.0**30),
    }
    return _as_f32(pairs)


def selecting(m, n, k):
    """Each element of the product is one of the other operand, or zero."""
    rng = np.random.default_rng(k)
    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
    one_hot = np.eye(k)[rng.integers(k, size=m)]
    pairs = {
        "identity": (np.eye(m, k), b),
        "permutation": (a, -np.eye(k, n)[rng.permutation(k)]),
        "one-hot rows": (one_hot, b),
        "a few one-hot rows among zeros": (one_hot * (np.arange(m) % 200 == 7)[:, None], b),
    }
    return _as_f32(pairs)


def hostile(m, n, k):
    """Made to break the split, or the test for when it holds."""
    rng = np.random.default_rng(k)
    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
    along_k, last = np.arange(k), np.arange(k) == k - 1
    halves = np.where(along_k < k // 2, 1, 2.0**-12)
    pairs = {
        "identity": (np.eye(m, k), b),
        "diagonal": (np.eye(m, k) * a, b),
        "triangular": (np.triu(a), np.tril(b)),
        "1% nonzero": (a * (rng.random((m, k)) < 0.01), b),
        "one common term": (a * (along_k <= k // 2), b * (along_k >= k // 2)[:, None]),
        "one large common term": (a * np.where(last, 1, halves), b * (2.0**-12 / halves)[:, None]),
        "signs": (np.sign(a), b),
        "constant": (np.full((m, k), 1 + 2.0**-11 - 2.0**-23), np.full((k, n), 1 + 2.0**-11 - 2.0**-23)),
        "cancelling": (np.repeat(a, 2, 1)[:, :k], np.repeat(b, 2, 0)[:k] * (-1) ** along_k[:, None] + b * 1e-6),
        "just under powers of two": (np.clip(a, -1, 1) * (1 - 2.0**-24), np.clip(b, -2, 2) * (1 - 2.0**-13)),
        "near underflow": (a * 1e-22, b * 1e-20),
        "subnormal": (a * 1e-41, b * 1e10),
        "near overflow": (a * 1e30, b * 1e5),
        "one wide row": (np.where(np.arange(m)[:, None] == m - 1, a * _powers(rng, 40, k), a), b),
    }
    pairs |= within_range(m, n, k)
    pairs["positive after one large term"] = abs(a) * np.where(along_k == 0, 2.0**20, 1), abs(b)
    for spread in (3, 6, 12, 20, 40):
        pairs[f"elements within 2^±{spread}"] = a * _powers(rng, spread, (m, k)), b * _powers(rng, spread, (k, n))
    for spread in (2, 4, 8, 12, 15, 18, 30):
        scales = _powers(rng, spread, k)
        pairs[f"columns of A against rows of B, 2^±{spread}"] = a * scales, b / scales[:, None]
    for factor in (10, 30, 100, 1000, 1e6):
        pairs[f"last column of A × {factor:g}"] = a * np.where(last, factor, 1), b
        pairs[f"last term × {factor:g}²"] = a * np.where(last, factor, 1), b * np.where(last, factor, 1)[:, None]
    for place in (0, k // 2 - 1, k - 9):
        spike = np.where(along_k == place, 100, 1)
        pairs[f"term {place} × 100²"] = a * spike, b * spike[:, None]
    return _as_f32(pairs)


def _powers(rng, spread, shape):
    return 2.0 ** rng.integers(-spread, spread + 1, shape)


def _as_f32(pairs):
    return {name: tuple(matrix.astype(np.float32) for matrix in pair) for name, pair in pairs.items()}
