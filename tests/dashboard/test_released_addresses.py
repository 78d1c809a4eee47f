"""Each line of addresses-VERSION.tsv has a page, a query, and what that release measured for it.

Each line of links-0.3.0.tsv has a run of that release, and the link that it gave to it.
"""

import shlex
from urllib.parse import parse_qs, urlsplit

import pytest

from dashboard import measuring
from gemmscope import catalog
from gemmscope.core.paths import APP_DIR
from gemmscope.runs import saved, store
from tests.dashboard.driving import command, open_page, start_page, verdict
from tests.example_runs import RELEASED


def listed(name):
    return [line.split("\t") for line in (APP_DIR / "tests/released" / name).read_text().splitlines()]


@pytest.mark.parametrize("version", ["0.2.0", "0.3.0"])
def test_they_open_the_same_settings(fake_gpu, monkeypatch, version):
    specs = []
    monkeypatch.setattr(measuring, "follow", lambda screen, name, queue, request, draw: specs.append(request.spec))
    for module, query, measured in listed(f"addresses-{version}.tsv"):
        app = start_page(module, **parse_qs(query))
        assert not (app.exception or app.error or app.warning), query
        spec = specs.pop()
        # Since 0.3.0, the SM view is measured when its tab is opened.
        expected = measured.replace(" --stamps", "") if version == "0.2.0" else measured
        assert shlex.join([catalog.question_for(spec).name, *spec.arguments()]) == expected


@pytest.mark.parametrize(
    ("module", "query", "expected"),
    [
        ("overlap", {"pair": "mma f64 + simt f64, 4096³"}, "overlap mma:f64:4096 simt:f64:4096"),
        ("throughput", {"view": "Own shapes", "recorded": "shapes-llama3-8b"}, "shapes --preset llama3-8b"),
        ("modes", {"dtype": "f64", "at": "1024³"}, "modes cublas:f64:1024"),
        ("pipes", {"part": "mix", "recorded": "dmma + dfma"}, "pipes mix dmma dfma"),
        ("trace", {"trace": "trace-cholesky"}, "trace cholesky.py"),
        (
            "runs",
            {"view": "compare", "a": "sweep-square-h200", "b": "sweep-square-h100", "noise": "5.0"},
            "compare sweep-square-h200 sweep-square-h100 --noise 5",
        ),
        ("overlap", {"view": "best", "arranged": "cuBLAS f64 + cuBLAS f32, 4096³"}, "arrange cublas:f64:4096 "),
    ],
)
def test_they_open_the_same_recording(no_gpu, module, query, expected):
    assert command(open_page(module, **query)).startswith(f"gemmscope {expected}")


@pytest.mark.parametrize(("file", "link"), listed("links-0.3.0.tsv"))
def test_a_link_opens_its_saved_run(no_gpu, file, link):
    saved.keep(run := store.loads(RELEASED[f"released-0.3.0/{file}"]))
    app = open_page(urlsplit(link).path[1:] or "overlap", **parse_qs(urlsplit(link).query), tab="conditions")
    assert verdict(app) and command(app) == run.command and not app.error
