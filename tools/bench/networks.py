"""Networks that `transformers` lacks, in their usual sizes."""

import itertools

import torch
from torch import Tensor, nn


def _layer(
    inputs: int,
    outputs: int,
    taps: int = 3,
    stride: int = 1,
    groups: int = 1,
    after: type = nn.ReLU,
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), after())


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(_layer(inputs, outputs), _layer(outputs, outputs))

        self.down = nn.ModuleList(twice(*pair) for pair in itertools.pairwise((3, *widths)))
        pairs = list(itertools.pairwise(reversed(widths)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairs)
        self.join = nn.ModuleList(twice(*pair) for pair in pairs)
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for stage in self.down:
            skips.append(stage(torch.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, join in zip(self.up, self.join, strict=True):
            x = join(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class _Aggregation(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            _layer(inputs, width, 1),
            _layer(width, width, 3, stride, groups=32),
            _layer(width, 2 * width, 1, after=nn.Identity),
        )
        keeps = inputs == 2 * width
        self.skip = nn.Identity() if keeps else _layer(inputs, 2 * width, 1, stride, 1, nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.branch(x) + self.skip(x))


def resnext() -> nn.Module:
    """ResNeXt-50, with 32 groups of 4."""
    layers, inputs = [_layer(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in (128, 3), (256, 4), (512, 6), (1024, 3):
        for index in range(count):
            layers.append(_Aggregation(inputs, width, 2 if index == 0 and width > 128 else 1))
            inputs = 2 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def _smooth(inputs: int, outputs: int, taps: int = 3, stride: int = 1) -> nn.Module:
    return _layer(inputs, outputs, taps, stride, after=nn.SiLU)


class _CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.split, self.join = _smooth(inputs, outputs, 1), _smooth(3 * half, outputs, 1)
        self.inner = nn.Sequential(_smooth(half, half), _smooth(half, half))

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = self.split(x).chunk(2, 1)
        return self.join(torch.cat([kept, changed, changed + self.inner(changed)], 1))


class Detector(nn.Module):
    """In the manner of YOLO: cross stages, a pyramid of pools, and 80 classes at three scales."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _smooth(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_smooth(width // 2, width, 3, 2), _CrossStage(width, width))
            for width in (32, 64, 128, 256)
        )
        self.narrow, self.widen = _smooth(256, 128, 1), _smooth(512, 256, 1)
        self.necks = nn.ModuleList(_CrossStage(3 * width, width) for width in (128, 64))
        self.heads = nn.ModuleList(
            nn.Sequential(_smooth(width, 80), _smooth(80, 80), nn.Conv2d(80, 84, 1))
            for width in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> Tensor:
        scales = [self.stem(x)]
        for stage in self.stages:
            scales.append(stage(scales[-1]))
        pyramid = [self.narrow(scales.pop())]
        for _ in range(3):
            pyramid.append(torch.max_pool2d(pyramid[-1], 5, 1, 2))
        features = [self.widen(torch.cat(pyramid, 1))]
        for neck in self.necks:
            larger = nn.functional.interpolate(features[-1], scale_factor=2)
            features.append(neck(torch.cat([larger, scales.pop()], 1)))
        maps = [head(each).flatten(2) for head, each in zip(self.heads, features, strict=True)]
        boxes, classes = torch.cat(maps, 2).split([4, 80], 1)
        return torch.cat([boxes, classes.sigmoid()], 1)
