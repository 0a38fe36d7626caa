"""Every Python example in the manual and the docstrings runs, and every public name is documented."""

import ast
import doctest
import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import blockops as bo

ROOT = Path(__file__).parent.parent
PAGES = {page: page.read_text("utf-8") for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
PACKAGE = Path(bo.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}
PUBLIC_MODULES = [name for name in MODULES if "._" not in name]


def skip_without_frameworks(text):
    for framework in ("torch", "dask", "jax", "flax", "keras", "xarray"):
        if re.search(rf"(blockops\.(jax\.)?_?|import |from ){framework}\b", text):
            pytest.importorskip(framework)


def pages_with(pattern):
    """A case for each page that has matches, with those matches."""
    for page, text in PAGES.items():
        if matches := re.findall(pattern, text, re.DOTALL | re.MULTILINE):
            yield pytest.param(page, matches, id=page.name)


def docstrings_with_examples():
    """From the source, as doctest's finder skips what names another module, which most public objects do."""
    for name, path in MODULES.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and ">>> " in node.value:
                yield pytest.param(name, node, id=f"{name}:{node.lineno}")


@pytest.fixture(autouse=True)
def stock_pytorch_afterwards():
    yield
    if "blockops.torch" in sys.modules:
        sys.modules["blockops.torch"].disable()


@pytest.mark.parametrize(("page", "examples"), list(pages_with(r"^```python\n(.*?)^```")))
def test_page(page, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for code in examples:
        skip_without_frameworks(code)
        exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize(("page", "links"), list(pages_with(r"\]\((?!https?:)([^)#]+)")))
def test_page_links(page, links):
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(("name", "docstring"), list(docstrings_with_examples()))
def test_docstring_examples(name, docstring):
    skip_without_frameworks(name)
    namespace = {"np": np, **vars(importlib.import_module(name))}
    test = doctest.DocTestParser().get_doctest(
        docstring.value, namespace, name, str(MODULES[name]), docstring.lineno - 1
    )
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_every_public_name_has_a_docstring(name):
    skip_without_frameworks(name)
    module = importlib.import_module(name)
    assert module.__doc__ and module.__all__
    assert [each for each in module.__all__ if not getattr(module, each).__doc__] == []


def test_the_reference_lists_every_public_module():
    listed = re.findall(r"^ +(blockops\S*)$", (ROOT / "docs/reference.rst").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(PUBLIC_MODULES)
