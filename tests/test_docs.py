import csv
import re
import shlex

import pytest

from docs import examples
from gemmscope import catalog
from gemmscope.core.paths import APP_DIR, DATA_DIR, RECORDED_DIR
from gemmscope.runs import store
from tests import command_lines


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


every_page = pytest.mark.parametrize("page", examples.PAGES, ids=lambda page: page.name)


def commands(page):
    """The arguments of each gemmscope command, in a code block or between backticks."""
    text = page.read_text()
    lines = re.findall(
        r"^(?:\$ )?gemmscope( .*)?$", "\n".join(re.findall(r"```(?:sh|console)\n(.*?)```", text, re.S)), re.M
    )
    quoted = re.findall(r"`gemmscope( [^`]*)`", re.sub(r"```.*?```", "", text, flags=re.S))
    whole = (re.split(r" (?:&&|\||>) ", line)[0] for line in lines + quoted)
    return [
        shlex.split(re.sub(r"\S*\*\.json", "a.json b.json c.json", line), comments=True)
        for line in whole
        if "COMMAND" not in line
    ]


@every_page
def test_every_example_shows_what_its_recording_prints(page):
    assert examples.filled(page.read_text()) == page.read_text(), "run `python -m docs.examples`"


@every_page
def test_every_command_parses(page, monkeypatch):
    for arguments in commands(page):
        command_lines.parse(arguments, monkeypatch)


@every_page
def test_the_commands_that_need_no_gpu_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in commands(page):
        if arguments[1:] and (arguments[0] in ("compare", "report") or "--list" in arguments):
            runs = [word for word in arguments[1:] if word == "RUN" or word.endswith(".json")]
            if arguments[0] == "shapes" and "--preset" not in arguments:
                continue  # It names the reader's own file.
            example = "advise-train.json" if "--account" in arguments else "overlap-f16-f32.json"
            given = [RECORDED_DIR / example if word in runs else word for word in arguments]
            assert cli(*given)[0] == 0, arguments


@every_page
def test_every_link_leads_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")([^)"]+)', page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_links_every_page_of_the_docs():
    readme = (APP_DIR / "README.md").read_text()
    assert [page.name for page in APP_DIR.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_recorded_run_has_its_command():
    listed = set(re.findall(r"[\w-]+\.json", (DATA_DIR / "record.sh").read_text()))
    assert listed == {path.name for path in RECORDED_DIR.iterdir()}


def test_the_benchmark_table_is_that_of_the_recorded_run():
    run = store.load(RECORDED_DIR / "bench-h200.json")
    rows = csv.DictReader((DATA_DIR / "benchmark.csv").read_text().splitlines())
    assert [float(row["tflops"]) for row in rows] == list(catalog.figures_for(run).table(run)["tflops"])
