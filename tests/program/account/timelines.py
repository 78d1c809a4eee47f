"""Traces of made-up programs, launch by launch."""

import pandas as pd

from gemmscope.gpu.names import tensor_use_by_name
from gemmscope.program.account.ledger import account_of
from gemmscope.program.trace import builder
from gemmscope.program.trace.spec import Function, TraceSpec
from tests.fakes import made_up

GEMM, NORM, NCCL = "nvjet_tst", "layer_norm_kernel", "ncclDevKernel_AllReduce"
ADD, ADAM = "at::native::elementwise_kernel<add>", "at::native::multi_tensor_apply_kernel<Op>"
LAYER = [(NORM, 10), (GEMM, 60), (ADD, 10)]
FORWARD = [("embedding", 20), *LAYER * 12, ("softmax", 40)]
TRAINING = [*FORWARD, *[(GEMM, 60), (GEMM, 60), ("layer_norm_backward", 20)] * 12, (ADAM, 100)]


def time_of(step):
    return sum(length + 1 for _, length in step)


class Program:
    """Times are in µs. The host launches each kernel `ahead` before it starts, and kernels lie 1 µs apart."""

    def __init__(self, ahead=5):
        self.now, self.ahead = 1e7, ahead
        self.rows = {"kernels": [], "copies": [], "waits": [], "ranges": [], "steps": []}

    def launch(self, kernels, times=1):
        for name, length in kernels * times:
            self.beside(name, length, stream=7)
            self.now += length + 1
        return self

    def beside(self, name, length, stream=8):
        self._add("kernels", self.now, length, name=name, stream=stream, gpu=0)

    def copy(self, kind, length, size=4, pageable=False, queued=None):
        launched = {} if queued is None else {"launched_ns": round(1000 * (self.now - queued))}
        self._add("copies", self.now, length, kind=kind, stream=7, gpu=0, bytes=size, pageable=pageable, **launched)
        self.now += length

    def pause(self, length):
        self.now += length
        return self

    def wait(self, origin, length=50):
        self._add("waits", self.now - length, length + 2, call="cuStreamSynchronize", origin=origin)

    def marked(self, table, kernels, **columns):
        began = self.now
        self.launch(kernels)
        self._add(table, began - self.ahead - 0.5, self.now - began, **columns)

    def loading(self, length):
        self._add("ranges", self.now, length, name="enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__")
        self.now += length

    def run(self, **spec):
        frames = {table: pd.DataFrame(rows) for table, rows in self.rows.items() if rows}
        function, names = pd.factorize(frames["kernels"]["name"])
        frames["kernels"] = frames["kernels"].assign(function=function, **dict.fromkeys(builder.LAUNCH_CONFIG, 1))
        functions = [Function(name=name, registers=32, tensor=tensor_use_by_name(name)) for name in names]
        return made_up.run(
            TraceSpec(script="train.py", **spec), [builder.build([builder.Timeline(functions, **frames)])]
        )

    def account(self, **spec):
        return account_of(self.run(**spec))

    def _add(self, table, start, length, **columns):
        times = {"start_ns": start, "end_ns": start + length, "launched_ns": start - self.ahead}
        self.rows[table].append({name: round(1000 * time) for name, time in times.items()} | columns)
