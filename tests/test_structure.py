"""The rules of docs/architecture.md for where things go."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
KERNELS = SOURCE / "fastbayes/_kernels"
pytestmark = pytest.mark.skipif(not SOURCE.exists(), reason="needs the source")


def imports():
    """Each module's, including those in functions and those for type checkers."""
    paths = {
        ".".join(it.relative_to(SOURCE).with_suffix("").parts): it for it in SOURCE.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in paths}
    for name, path in paths.items():
        found = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                found |= {f"{base}.{it.name}" for it in node.names} & modules or {base} & modules
        name = name.removesuffix(".__init__")
        yield name, found - {name}


@pytest.mark.parametrize("depth", [2, 9], ids=["folders", "files"])
def test_imports_form_no_circle(depth):
    graph = {}
    for name, imported in imports():
        own, *others = (tuple(it.split(".")[:depth]) for it in (name, *imported))
        graph.setdefault(own, set()).update(set(others) - {own})
    assert len(list(TopologicalSorter(graph).static_order())) >= 25


def test_no_folder_has_more_than_16_modules():
    sizes = Counter(path.parent for path in SOURCE.rglob("*.py*") if path.suffix in (".py", ".pyx"))
    assert max(sizes.values()) <= 16


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in [*SOURCE.rglob("*.py"), *SOURCE.rglob("*.pyi")]
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def included(unit):
    for name in re.findall(
        r'^include "(.*)\.pyx"', (KERNELS / f"{unit}.pyx").read_text("utf-8"), re.M
    ):
        yield from [name] if "/" in name else included(name)


def code_of(name):
    return re.sub(
        r'""".*?"""|#[^\n]*|"[^"\n]*"', "", (KERNELS / f"{name}.pyx").read_text("utf-8"), flags=re.S
    )


def defined(code):
    """Functions, types and constants."""
    names = re.findall(r"^(?:cdef|def) [^=(:\n]*?(\w+)(?:\(| =|:)", code, re.M)
    names += re.findall(r"^ctypedef fused (\w+)", code, re.M)
    for members in re.findall(r"^cdef enum.*\n((?:    .*\n)+)", code, re.M):
        names += re.findall(r"\b[A-Z]\w+", re.sub("=.*", "", members))
    return set(names) - {"enum", "nogil"}


def needs(unit):
    """Each file of a compiled module, and the others whose names it uses."""
    codes = {name: code_of(name) for name in included(unit)}
    owners = [(it, name) for name, code in codes.items() for it in defined(code)]
    assert len(dict(owners)) == len(owners), "a name is defined twice"
    for name, code in codes.items():
        used = set(re.findall(r"(?<![\w.])(?:[A-Z]\w+|\w+(?=\())", code))
        used -= set(re.findall(r"^    c?def [^=(\n]*?(\w+)\(", code, re.M))
        yield name, {owner for it, owner in owners if it in used} - {name}


@pytest.mark.parametrize("unit", ["float32", "float64", "text"])
def test_a_kernel_file_names_what_it_needs_and_follows_it(unit):
    earlier = set()
    for name, needed in needs(unit):
        stated = re.findall(r"^# Needs (.*)", (KERNELS / f"{name}.pyx").read_text("utf-8"), re.M)
        assert set(re.findall(r"\w+/\w+", " ".join(stated))) == needed, name
        assert needed <= earlier, name
        earlier.add(name)
