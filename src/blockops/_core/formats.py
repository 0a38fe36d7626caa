"""The version of what users store: layer state and pickles."""

from collections.abc import Mapping
from typing import Any

from .arguments import integer, show

FORMAT_VERSION = 1


def check_format(state: Any) -> None:
    if not isinstance(state, Mapping) or "format_version" not in state:
        raise ValueError(f"state must be a dict with a format_version, got {show(state)}")
    version = integer("format_version", state["format_version"], 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"state has the newer format_version {version}, and this blockops reads up to {FORMAT_VERSION}"
        )
