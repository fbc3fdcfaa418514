"""Redraw docs/pictures, by running the Python blocks of each page of the manual that shows one."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"

pyplot.switch_backend("agg")
for page in sorted(DOCS.glob("*.md")):
    text = page.read_text("utf-8")
    code = "".join(re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))
    names = [name for name in re.findall(r"\(pictures/(.*?)\)", text) if f'"{name}"' in code]
    if names:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            exec(code, {})
            for name in names:
                shutil.copy(name, DOCS / "pictures")
        pyplot.close("all")
