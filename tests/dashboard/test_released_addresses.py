"""Each line of addresses-0.2.0.tsv has a page, a query, and what release 0.2.0 measured for it."""

import shlex
from urllib.parse import parse_qs

import pytest

from dashboard import measuring
from gemmscope import catalog
from gemmscope.core.paths import APP_DIR
from tests.dashboard.driving import command, open_page, start_page

ADDRESSES = [line.split("\t") for line in (APP_DIR / "tests/released/addresses-0.2.0.tsv").read_text().splitlines()]


def test_they_open_the_same_settings(fake_gpu, monkeypatch):
    specs = []
    monkeypatch.setattr(measuring, "follow", lambda screen, name, queue, request, draw: specs.append(request.spec))
    for module, query, measured in ADDRESSES:
        app = start_page(module, **parse_qs(query))
        assert not (app.exception or app.error or app.warning), query
        spec = specs.pop()
        # The SM view is now measured when its tab is opened.
        assert shlex.join([catalog.question_for(spec).name, *spec.arguments()]) == measured.replace(" --stamps", "")


@pytest.mark.parametrize(
    ("module", "query", "expected"),
    [
        ("overlap", {"pair": "mma f64 + simt f64, 4096³"}, "overlap mma:f64:4096 simt:f64:4096"),
        ("throughput", {"view": "Own shapes", "recorded": "shapes-llama3-8b"}, "shapes --preset llama3-8b"),
        ("modes", {"dtype": "f64", "at": "1024³"}, "modes cublas:f64:1024"),
        ("pipes", {"part": "mix", "recorded": "dmma + dfma"}, "pipes mix dmma dfma"),
        ("trace", {"trace": "trace-cholesky"}, "trace cholesky.py"),
    ],
)
def test_they_open_the_same_recording(no_gpu, module, query, expected):
    assert command(open_page(module, **query)).startswith(f"gemmscope {expected}")
