"""Sphinx's settings for `make docs`.

The source folder is the whole repository, so that a relative link works on the site as it does there.
"""

import os
import re
from pathlib import Path

from sphinx.application import Sphinx

from blockops._core.version import VERSION

os.environ.setdefault("KERAS_BACKEND", "jax")  # Keras would otherwise import TensorFlow

project, release = "blockops", VERSION
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
exclude_patterns = ["docs/site"]
templates_path = [str(Path(__file__).parent / "site")]  # autosummary resolves a relative path differently
myst_heading_anchors = 4
smartquotes = False  # docstrings quote string arguments

default_role = "py:obj"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"  # at run time, an alias such as ArrayLike expands to several lines
autosummary_ignore_module_all = False
autodoc_inherit_docstrings = False
napoleon_use_param = False

html_theme = "furo"
html_title = f"blockops {VERSION}"
html_extra_path = ["site/index.html"]
html_static_path, html_css_files = ["site/tables.css"], ["tables.css"]
html_show_copyright = html_copy_source = False


def add_sidebar(app: Sphinx, page: str, source: list[str]) -> None:
    """The sidebar lists the pages in the README's table."""
    if page == root_doc:
        entries = re.findall(r"^\| \[(.+?)\]\((.+?)\)", source[0], re.MULTILINE)
        lines = "".join(f"{title} <{path}>\n" for title, path in entries)
        source[0] += f"\n```{{toctree}}\n:hidden:\n{lines}```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_sidebar)
