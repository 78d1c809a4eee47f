"""Uses gemmscope.trace() in several ways, and prints what each gave as JSON."""

import ctypes
import json
import resource
import time

import cupy

import gemmscope
from gemmscope.core.base import MeasurementError
from gemmscope.gpu import cupti

found = {}
numbers = cupy.ones(1024)
numbers + numbers

other = ctypes.c_void_p()
cupti.call("cuptiSubscribe", ctypes.byref(other), ignore := ctypes.CFUNCTYPE(None)(lambda: None), None)
try:
    gemmscope.trace()
except MeasurementError as error:
    found["held"] = str(error)
cupti.call("cuptiUnsubscribe", other)

before_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
run = gemmscope.trace()
cupy.negative(numbers, out=numbers)
with run:
    for _ in range(100_000):
        cupy.negative(numbers, out=numbers)
began = time.perf_counter()
run.timeline.to_json()
found["figure_seconds"] = time.perf_counter() - began
found["added_mb"] = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kib) / 1024
found["long"] = run.table.to_dict("records")

with gemmscope.trace() as run:
    numbers + numbers
found["late"] = str(run)

found["calls"] = []
for size in (256, 512):
    matrix, run = cupy.ones((size, size), "float32"), gemmscope.trace()
    matrix @ matrix
    with run:
        for _ in range(size // 64):
            matrix @ matrix
    found["calls"] += run.gemms["Calls"].tolist()

with gemmscope.trace() as run:
    numbers + numbers
    cupti.call("cuptiActivityRegisterCallbacks", cupti._lend_buffer, ignore)
    numbers + numbers
found["taken"] = str(run)
print(json.dumps(found))
