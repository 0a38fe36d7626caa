"""Every Python example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import pkgutil
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import blockops as bo

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def skip_without_adapters(text):
    for adapter in ("torch", "dask", "jax", "flax"):
        if re.search(rf"(blockops\.(jax\.)?_?|import ){adapter}\b", text):
            pytest.importorskip(adapter)


def module_names(path=bo.__path__[0], prefix="blockops"):
    yield prefix
    for module in pkgutil.iter_modules([path]):
        name = f"{prefix}.{module.name}"
        yield from module_names(f"{path}/{module.name}", name) if module.ispkg else [name]


@pytest.fixture
def stock_pytorch_afterwards():
    yield
    if "blockops.torch" in sys.modules:
        sys.modules["blockops.torch"].disable()


@pytest.mark.usefixtures("stock_pytorch_afterwards")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for code in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        skip_without_adapters(code)
        exec(compile(code, page.name, "exec"), namespace)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("name", list(module_names()))
def test_docstrings(name):
    skip_without_adapters(name)
    assert doctest.testmod(importlib.import_module(name), extraglobs={"np": np}).failed == 0


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in bo.__all__ if not re.search(rf"`{name}\b", text)] == []
