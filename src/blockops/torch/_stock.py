"""PyTorch's own functions, as they were at import. A program may put ours in their place afterwards."""

# ruff: noqa: F401

from torch.nn.functional import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    alpha_dropout,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    dropout,
    dropout1d,
    dropout2d,
    dropout3d,
    feature_alpha_dropout,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    multi_head_attention_forward,
    pad,
    scaled_dot_product_attention,
)
