"""Published models under `enable()` and without it: inference, and LoRA fine-tuning in bfloat16.

They are downloaded from Hugging Face when a case first runs.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from transformers import AutoModel

import blockops.torch as bt

from .pytorch import contenders, step
from .timing import Case, Contenders

WHISPER, MINILM = "openai/whisper-tiny", "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT, DISTILGPT2 = "distilbert/distilbert-base-uncased", "distilbert/distilgpt2"
# The input of each: 30 seconds of sound, or a batch of tokens.
INPUTS: dict[str, Callable[[], Tensor]] = {
    WHISPER: partial(torch.randn, 1, 80, 3000),
    MINILM: partial(torch.randint, 1000, (8, 256)),
    DISTILBERT: partial(torch.randint, 1000, (1, 512)),
    DISTILGPT2: partial(torch.randint, 1000, (1, 1024)),
}
# The projections that get adapters.
ADAPTED = {DISTILBERT: ("q_lin", "v_lin"), DISTILGPT2: ("c_attn",)}


class LoRA(nn.Module):
    """A frozen projection, plus a trained one of low rank that has dropout before it."""

    def __init__(self, frozen: nn.Module, inputs: int, rank: int = 8) -> None:
        super().__init__()
        self.frozen = frozen
        down, up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, len(frozen.bias), bias=False)
        nn.init.zeros_(up.weight)
        self.adapter = nn.Sequential(nn.Dropout(0.1), down, up).to(frozen.bias.dtype)

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.adapter(x)


def _load(name: str, dtype: torch.dtype) -> tuple[nn.Module, Tensor]:
    """It checks that the switch changes the model's result by no more than rounding."""
    torch.manual_seed(0)
    model, x = AutoModel.from_pretrained(name, dtype=dtype).eval(), INPUTS[name]()
    model.config.use_cache = False
    model, x = (model.encoder, x.to(dtype)) if name == WHISPER else (model, x)
    with torch.inference_mode():
        ours, stock = (switch(model)(x)[0].float() for switch in (bt.enable, bt.disable))
    error = (ours - stock).norm() / stock.norm()
    if not error < (1e-4 if dtype == torch.float32 else 0.1):
        raise AssertionError(f"the result of {name} differs by {error:.2g} of its size")
    return model, x


def _inference(name: str, dtype: torch.dtype) -> Contenders:
    model, x = _load(name, dtype)
    return contenders(partial(torch.inference_mode()(model), x))


def _lora(name: str) -> Contenders:
    model, x = _load(name, torch.bfloat16)
    model.requires_grad_(False)
    for path, module in list(model.named_modules()):
        if path.endswith(ADAPTED[name]):
            model.set_submodule(path, LoRA(module, model.config.hidden_size))
    return contenders(partial(step, model.train(), x))


def cases() -> Iterator[Case]:
    for name in INPUTS:
        for dtype in ("float32", "bfloat16"):
            prepare = partial(_inference, name, getattr(torch, dtype))
            yield Case("pretrained inference", f"{name.partition('/')[2]} in {dtype}", prepare)
    for name in ADAPTED:
        yield Case("pretrained LoRA", f"{name.partition('/')[2]} in bfloat16", partial(_lora, name))
