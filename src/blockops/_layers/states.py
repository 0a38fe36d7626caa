"""What a layer saves to resume between two steps."""

from collections.abc import Mapping
from typing import Any

from .._core.arguments import flag, show
from .._core.formats import FORMAT_VERSION, check_format
from .configs import Configured


class Resumable(Configured):
    training: bool

    def state_dict(self) -> dict[str, Any]:
        """A JSON-able dict from which `load_state_dict` resumes a run between two steps."""
        return {"format_version": FORMAT_VERSION, "type": self._name(), "training": self.training}

    def load_state_dict(self: Any, state: Mapping[str, Any]) -> None:
        """Restores what `state_dict` saved, and forgets any calls that await backward."""
        self._check_state(state)
        self.train(state["training"]).clear_state()

    def _check_state(self, state: Any, *names: str) -> None:
        check_format(state)
        if state.get("type") != self._name():
            raise ValueError(f"state is that of a {show(state.get('type'))} layer, not of {self._name()!r}")
        if missing := [name for name in ("training", *names) if name not in state]:
            raise ValueError(f"state lacks {', '.join(missing)}")
        flag("training", state["training"])
