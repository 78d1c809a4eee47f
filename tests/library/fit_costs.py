"""Fits the constants of gemmscope/library/cost.py to a GPU. These are figures, not tests.

`python -m tests.library.fit_costs measure KERNEL FILE [SEED [SECONDS]]` times cuBLAS and the best plans of random
shapes. KERNEL is one that the benchmark has a family for, such as wgmma:bf16.
`python -m tests.library.fit_costs fit FILE...` needs SciPy and no GPU. It prints constants, and how well they choose.
"""

import itertools
import os
import pickle
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from gemmscope.core.gemm import Gemm
from gemmscope.library import cost
from gemmscope.library.plan import options
from gemmscope.questions.bench import shape_families
from gemmscope.questions.bench.spec import baseline

# The plans with the best estimates, and some of the next best, which show a fit what it should not choose.
BEST_PLANS, OTHER_PLANS = 22, 5
BURST_US = 400
# Keeps the constants that these bursts say little about, such as the clock's fall under load, near their old values.
INERTIA = 0.7
POOL_BYTES = 3 * 2**30
SCRATCH_BYTES = 2**30
MOST_FACTORS = 2**22


def small_c(rng):
    """The hardest shapes are rare in the benchmark's families, so they get one of their own."""
    short, long = 8 * rng.randint(32, 100), 8 * rng.randint(32, 768)
    m, n = rng.choice([(short, long), (long, short)])
    return Gemm(kernel="wgmma", dtype="bf16", m=m, n=n, k=8 * rng.randint(128, 768))


def shapes(kernel, seed):
    rng = random.Random(seed)
    examples = {name: draw(rng) for name, draw in shape_families.FAMILIES.items()}
    names = [name for name, gemm in examples.items() if str(gemm).startswith(f"{kernel}:") and not gemm.groups]
    draws = [(name, shape_families.FAMILIES[name]) for name in names]
    draws += [("bf16 small C", small_c)] * 3 if kernel == "wgmma:bf16" else []
    for name, draw in itertools.cycle(draws):
        yield name, draw(rng)


def measure(kernel, file, seed=0, seconds=60):
    import cupy

    from gemmscope.gpu import loader, timer
    from gemmscope.gpu.compiler import architecture, compile_source
    from gemmscope.gpu.protocol import Step
    from gemmscope.library.product import Addresses, Product
    from gemmscope.work import elements
    from gemmscope.work.cublas import CublasGemm
    from gemmscope.work.cublaslt import CublasLtGemm

    inputs, outputs, scratch = (cupy.empty(size, "u1") for size in (POOL_BYTES, POOL_BYTES, SCRATCH_BYTES))
    counters, stream, gpu = cupy.zeros(2**20, "u1"), timer.plain_stream(0), (loader.sm_count(), loader.capability())
    elements.fill_random(inputs, kernel.partition(":")[2], 0)
    factors = cupy.asarray(np.random.default_rng(0).uniform(0.5, 1, MOST_FACTORS).astype(np.float32))
    library = CublasLtGemm if kernel == "wgmma:fp8" else CublasGemm
    cupy.cuda.runtime.deviceSynchronize()

    def build(variant):
        compile_source(variant.source, variant.defines(), architecture(gpu[1]))

    def time_shape(gemm, plans):
        # Copies in rotation keep L2 cold.
        a, b, c = (-(-size // 2**21) * 2**21 for size in gemm.operand_bytes)
        starts = range(0, POOL_BYTES - a - b - c, a + b + c)[:48]
        rest = {"bias": None, "scales": [factors, factors]}
        places = [SimpleNamespace(a=inputs[at:], b=inputs[at + a :], c=outputs[at:], **rest) for at in starts]
        scales = dict.fromkeys(("a_scales", "b_scales"), factors.data.ptr)
        addresses = [Addresses(*(x.data.ptr for x in (p.a, p.b, p.c, scratch, counters)), **scales) for p in places]
        rivals, turns = [library(baseline(gemm), place) for place in places], itertools.cycle(range(len(places)))

        def ours(product):
            return lambda stream: (product.move(addresses[next(turns)]), product.enqueue(stream.ptr))

        launches = [lambda stream: rivals[next(turns)].launch(stream), *(ours(Product(p, addresses[0])) for p in plans)]
        timer.warm([Step(stream, launch) for launch in launches])
        count = min(24, max(2, int(BURST_US / cost.estimated_us(plans[0]))))

        def sample(launch):
            span = timer.run([Step(stream, launch), Step(stream, launch, count)])[-1]
            time.sleep(span.end / 2e6)
            return (span.end - span.start) / count

        return np.mean([list(map(sample, launches)), list(map(sample, launches[::-1]))[::-1]], axis=0).tolist()

    rows, end = [], time.monotonic() + float(seconds)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for family, gemm in shapes(kernel, int(seed)):
            if time.monotonic() > end:
                break
            if cost.estimated_us((plans := sorted(set(options(gemm, *gpu)), key=cost.estimated_us))[0]) < 600:
                plans = plans[:BEST_PLANS] + plans[BEST_PLANS::OTHER_PLANS][:OTHER_PLANS]
                list(pool.map(build, {plan.variant for plan in plans} - {p.variant for r in rows for p in r[1]}))
                cublas_us, *plans_us = time_shape(gemm, plans)
                rows.append((family, plans, plans_us, cublas_us))
    Path(file).write_bytes(pickle.dumps(rows))
    report(rows, {})


def report(rows, replaced):
    """cuBLAS's time over that of the plan chosen with some sets of costs replaced, and over that of the fastest."""
    ratios = {}
    for family, plans, plans_us, cublas_us in rows:
        sets = (replaced.get(costs, costs) for costs in map(cost.costs_of, plans))
        chosen = np.argmin(list(map(cost.time_us, map(cost.demand, plans), sets)))
        ratios.setdefault(family, []).append((cublas_us / plans_us[chosen], cublas_us / min(plans_us)))
    for family, pairs in ratios.items():
        mean, worst, under = np.exp(np.log(pairs).mean(0)), np.min(pairs, 0), (np.array(pairs) < 0.85).sum(0)
        print(f"{family}, {len(pairs)} shapes: mean {mean.round(3)}, worst {worst.round(2)}, under 0.85 {under}")


def fit(*files):
    """Figures from the same shapes flatter the result a little, so measure a new seed with it."""
    from scipy.optimize import least_squares

    rows = [row for file in files for row in pickle.loads(Path(file).read_bytes())]
    # f64 has two kernels, each with a set of its own.
    used = [cost.costs_of(plan) for row in rows for plan in row[1]]
    old = list(dict.fromkeys(used))
    which = list(map(old.index, used))
    demands = cost.Demand(*np.array([cost.demand(plan) for row in rows for plan in row[1]], float).T)
    measured = np.concatenate([row[2] for row in rows])
    shape = np.repeat(np.arange(len(rows)), [len(row[1]) for row in rows])
    weights = (np.array([min(row[2]) for row in rows])[shape] / measured) ** 2

    def sets(values):
        return list(map(old[0]._make, np.reshape(values, (len(old), -1)).tolist()))

    def errors(values):
        # Only the order of one shape's fast plans matters, so what they all miss by counts little.
        missed = np.log(np.choose(which, [cost.time_us(demands, costs) for costs in sets(values)]) / measured)
        missed -= 0.85 * (np.bincount(shape, missed) / np.bincount(shape))[shape]
        return np.append(weights * missed, INERTIA * (values / start - 1) * (start > 1e-5))

    start = np.ravel(old) + 1e-6
    found = least_squares(errors, start, bounds=(0, np.inf), x_scale=start + 1e-3, loss="soft_l1", f_scale=0.1)
    for costs in (old, sets([round(float(f"{value:.3g}"), 7) for value in found.x])):
        print(*costs, sep="\n")
        report(rows, dict(zip(old, costs, strict=True)))


if __name__ == "__main__":
    {"measure": measure, "fit": fit}[sys.argv[1]](*sys.argv[2:])
