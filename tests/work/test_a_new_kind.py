"""A new kind of work is one module and one line."""

import sys
import types

from gemmscope.core import registry
from gemmscope.core.stream import StreamSpec
from gemmscope.questions.overlap import concurrency
from gemmscope.work import ready
from gemmscope.work.protocol import Work
from tests.fakes import made_up, simulated
from tests.fakes.gpu import Kernel

PREPARE = ready.prepare


class Memset(Work):
    def launch(self, stream):
        stream.launched.append(Kernel(made_up.kernel("memset", "no"), 40))

    def poison(self):
        pass

    def verify(self):
        return 0


def test_it_is_parsed_timed_and_traced_with_no_other_change(monkeypatch):
    monkeypatch.setitem(sys.modules, "gemmscope.work.memset", types.SimpleNamespace(prepare=lambda *_: Memset()))
    monkeypatch.setitem(registry.OPERATIONS, "memset", registry.Entry("a memset", {}, module="memset", keys=()))
    with simulated.gpu("overlap"), monkeypatch.context() as patch:
        patch.setattr(ready, "prepare", PREPARE)
        result = concurrency.measure([StreamSpec.parse("memset:1MiB")] * 2, scale=1, match=False, rounds=3)
    assert [(bar.start, bar.end) for bar in result.concurrent] == [(0, 40), (20, 60)]
