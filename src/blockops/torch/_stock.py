"""PyTorch's own functions, as they were at import. A program may put ours in their place afterwards."""

from torch.nn.functional import *  # noqa: F403
