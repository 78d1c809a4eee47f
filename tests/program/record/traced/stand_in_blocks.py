"""Two `with` blocks on the stand-ins in the folder that the argument names. Prints each one's calls of each GEMM."""

import ctypes
import sys

import gemmscope
from gemmscope.gpu import libcupti
from gemmscope.program.record import build, this_process, tracer
from tests.fakes import made_up

folder = sys.argv[1]
build.library = lambda: f"{folder}/libgemmscope.so"
libcupti.path, libcupti.synchronize = lambda: f"{folder}/libcupti.so", lambda: True
tracer.check_that_tracing_can_work, tracer._cards = lambda: None, lambda: [made_up.card()]
this_process.conditions = lambda *_: made_up.conditions()

cuda = ctypes.CDLL(f"{folder}/libcublasLt.so")
run = gemmscope.trace()
cuda.begin_capture(), cuda.cublasDgemm_v2(32), cuda.end_capture()
for calls in (3, 5):
    cuda.cublasDgemm_v2(64)
    with run:
        for _ in range(calls):
            cuda.cublasDgemm_v2(64)
        cuda.launch_graph()
    print(run.gemms["Calls"].tolist())
