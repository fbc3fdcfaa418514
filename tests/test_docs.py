"""The manual's Python blocks run, and print what the pages say that they print."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^```(?P<language>\w*)\n(?P<body>.*?)^```$", re.MULTILINE | re.DOTALL)


def snippets(page):
    """Each Python block's first line number, its code, and the text block right after it."""
    text = page.read_text(encoding="utf-8")
    for block in FENCE.finditer(text):
        if block["language"] == "python":
            after = FENCE.match(text[block.end() :].lstrip())
            output = after["body"] if after and after["language"] == "text" else None
            yield text.count("\n", 0, block.start("body")) + 1, block["body"], output


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if any(snippets(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    request.addfinalizer(lambda: pyplot.close("all"))
    namespace = {"__name__": "__main__"}
    for line, code, output in snippets(page):
        # The padding makes a traceback point at the page's own lines.
        try:
            exec(compile("\n" * (line - 1) + code, page, "exec"), namespace)
        except ModuleNotFoundError as error:
            if error.name not in ("dask", "h5py", "onnx", "onnxruntime", "skl2onnx", "zarr"):
                raise
            pytest.skip(f"{error.name} is optional")
        printed = capsys.readouterr().out
        if output is not None:
            assert printed == output, f"{page.name}, the block at line {line}"


def test_each_picture_is_shown_and_is_made_by_the_manual_or_an_example():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    examples = "".join(path.read_text("utf-8") for path in ROOT.glob("examples/*.py"))
    pictures = {path.name for path in ROOT.glob("docs/pictures/*")}
    assert pictures == set(re.findall(r"pictures/([\w.-]+)\)", manual))
    assert [name for name in pictures if f'"{name}"' not in manual + examples] == []
