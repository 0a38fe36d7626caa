"""Small models of real architectures. Each takes a rate of dropout, and comes with an input."""

import torch
from torch import nn


def first_tensor(output):
    return output if isinstance(output, torch.Tensor) else output[0]


def bert(p):
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    config = BertConfig(vocab_size=50, hidden_dropout_prob=p, attention_probs_dropout_prob=p, **sizes)
    return BertModel(config), torch.randint(50, (2, 12))


def gpt2(p):
    from transformers import GPT2Config, GPT2Model

    rates = {"resid_pdrop": p, "embd_pdrop": p, "attn_pdrop": p}
    config = GPT2Config(
        vocab_size=50,
        n_embd=32,
        n_layer=1,
        n_head=2,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
        **rates,
    )
    return GPT2Model(config), torch.randint(50, (2, 12))


def lstm(p):
    return nn.LSTM(8, 8, 2, dropout=p), torch.randn(3, 2, 8)


class Residual(nn.Sequential):
    def forward(self, x):
        return (x + super().forward(x)).relu_()


def resnet(p):
    stem = nn.Conv2d(3, 8, 7, 2, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    block = Residual(nn.Conv2d(8, 8, 3, padding=1), nn.ReLU(), nn.Dropout2d(p), nn.Conv2d(8, 8, 3, padding=1))
    head = nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)
    return nn.Sequential(*stem, block, *head), torch.randn(2, 3, 32, 32)


class Fire(nn.Module):
    def __init__(self, inputs, squeezed, expanded):
        super().__init__()
        self.squeeze = nn.Conv2d(inputs, squeezed, 1)
        self.expand = nn.ModuleList(nn.Conv2d(squeezed, expanded, size, padding=size // 2) for size in (1, 3))

    def forward(self, x):
        x = self.squeeze(x).relu_()
        return torch.cat([branch(x).relu_() for branch in self.expand], 1)


def squeezenet(p):
    """Its last window is longer than what is left of the image."""
    pool = nn.MaxPool2d(3, 2, ceil_mode=True)
    body = nn.Conv2d(3, 8, 3, 2), nn.ReLU(True), pool, Fire(8, 4, 8), pool, Fire(16, 4, 8), pool
    model = nn.Sequential(*body, nn.Dropout(p), nn.Conv2d(16, 5, 1), nn.AdaptiveAvgPool2d(1))
    return model, torch.randn(2, 3, 24, 24).to(memory_format=torch.channels_last)


MODELS = {model.__name__: model for model in (bert, gpt2, lstm, resnet, squeezenet)}
