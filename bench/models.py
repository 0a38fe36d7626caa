"""Unmodified PyTorch models. Each takes a batch size, and comes with an input."""

from functools import partial

import torch
import transformers
from torch import Tensor, nn

Model = tuple[nn.Module, Tensor]


def transformer(batch: int = 8, length: int = 128) -> Model:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, 0.1, batch_first=True)
    return nn.TransformerEncoder(layer, 2), torch.randn(batch, length, 256)


def cnn(batch: int = 64) -> Model:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)]

    head = nn.Flatten(), nn.Linear(64 * 8 * 8, 128), nn.ReLU(), nn.Linear(128, 10)
    return nn.Sequential(*stage(3, 32), *stage(32, 64), *head), torch.randn(batch, 3, 32, 32)


def bert(batch: int = 8, length: int = 128) -> Model:
    sizes = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 1024}
    config = transformers.BertConfig(vocab_size=1000, **sizes)
    return transformers.BertModel(config), torch.randint(1000, (batch, length))


def gpt2(batch: int = 8) -> Model:
    sizes = {"vocab_size": 1000, "n_embd": 256, "n_layer": 2, "n_head": 4}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, use_cache=False, **sizes)
    return transformers.GPT2Model(config), torch.randint(1000, (batch, 128))


def lstm(batch: int = 32) -> Model:
    return nn.LSTM(128, 128, 3, dropout=0.2), torch.randn(64, batch, 128)


def resnet18(batch: int = 8) -> Model:
    config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return transformers.ResNetModel(config), torch.randn(batch, 3, 96, 96)


def vgg11(batch: int = 8) -> Model:
    layers, inputs = [], 3
    for stage in ([64], [128], [256, 256], [512, 512], [512, 512]):
        for outputs in stage:
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(True)]
            inputs = outputs
        layers.append(nn.MaxPool2d(2))
    head = nn.Flatten(), nn.Linear(512, 512), nn.ReLU(True), nn.Dropout(), nn.Linear(512, 10)
    return nn.Sequential(*layers, *head), torch.randn(batch, 3, 32, 32)


class _Fire(nn.Module):
    def __init__(self, inputs: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(inputs, squeezed, 1)
        self.expand = nn.ModuleList(nn.Conv2d(squeezed, 4 * squeezed, k, padding=k // 2) for k in (1, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = self.squeeze(x).relu_()
        return torch.cat([branch(x).relu_() for branch in self.expand], 1)


def squeezenet(batch: int = 8) -> Model:
    """Version 1.1, in channels-last memory."""
    layers, inputs = [nn.Conv2d(3, 64, 3, 2), nn.ReLU(True)], 64
    for stage in ([16, 16], [32, 32], [48, 48, 64, 64]):
        layers.append(nn.MaxPool2d(3, 2, ceil_mode=True))
        for squeezed in stage:
            layers.append(_Fire(inputs, squeezed))
            inputs = 8 * squeezed
    model = nn.Sequential(*layers, nn.Dropout(), nn.Conv2d(inputs, 10, 1), nn.AdaptiveAvgPool2d(1))
    last = {"memory_format": torch.channels_last}
    return model.to(**last), torch.randn(batch, 3, 224, 224).to(**last)


class _Dense(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], 1)


def densenet(batch: int = 8) -> Model:
    """Three blocks of six layers, at a growth rate of 32."""

    def convolve(inputs: int, outputs: int, size: int) -> list[nn.Module]:
        return [nn.BatchNorm2d(inputs), nn.ReLU(True), nn.Conv2d(inputs, outputs, size, padding=size // 2)]

    layers, inputs = [nn.Conv2d(3, 64, 7, 2, 3), nn.MaxPool2d(3, 2, 1)], 64
    for _ in range(3):
        layers += [_Dense(*convolve(inputs + 32 * i, 128, 1), *convolve(128, 32, 3)) for i in range(6)]
        layers += [*convolve(inputs + 192, inputs // 2 + 96, 1), nn.AvgPool2d(2)]
        inputs = inputs // 2 + 96
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)), torch.randn(batch, 3, 96, 96)


MODELS = {
    "TransformerEncoder": transformer,
    "CNN": cnn,
    "BERT": bert,
    "BERT at length 512": partial(bert, batch=2, length=512),
    "GPT-2": gpt2,
    "LSTM": lstm,
    "ResNet-18": resnet18,
    "VGG-11": vgg11,
    "DenseNet": densenet,
    "SqueezeNet": squeezenet,
}
