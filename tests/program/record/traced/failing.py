"""Runs kernels of both kinds, directly, from a thread and from a graph, and then fails."""

import sys
import threading
import time

import cupy

print("arguments", sys.argv[1:])
doubles, singles = cupy.ones((1024, 1024)), cupy.ones((1024, 1024), "f4")
doubles @ doubles
with cupy.cuda.Stream(non_blocking=True) as stream:
    cupy.negative(singles, out=singles)
    stream.begin_capture()
    cupy.negative(singles, out=singles)
    # Long enough for the tracer to flush in the middle of the capture.
    time.sleep(0.3)
    graph = stream.end_capture()
    graph.launch(stream)
    graph.launch(stream)
    stream.synchronize()
threading.Timer(0.2, lambda: singles @ singles).start()
raise KeyError("on purpose")
