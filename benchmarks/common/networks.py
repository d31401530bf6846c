"""Tiny BatchNorm classifiers for 3×32×32 images, each a `Sequential` ending in `Linear`."""

from torch import Tensor, nn


def vgg(classes: int = 10, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        _conv(3, 16, stride=2),
        _conv(16, 32),
        nn.MaxPool2d(2),
        _conv(32, 48),
        nn.MaxPool2d(2),
        _conv(48, 64),
        _conv(64, 64),
        *_head(64, classes, dropout),
    )


def resnet(classes: int = 10, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        _conv(3, 16, stride=2),
        _Residual(16, 32),
        _Residual(32, 64),
        *_head(64, classes, dropout),
    )


def mobilenet(classes: int = 10, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        _conv(3, 16, stride=2),
        _separable(16, 48, stride=2),
        _separable(48, 64),
        _separable(64, 96, stride=2),
        _separable(96, 128),
        *_head(128, classes, dropout),
    )


ARCHITECTURES = {"vgg": vgg, "resnet": resnet, "mobilenet": mobilenet}


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(inputs, outputs, stride=2), _conv(outputs, outputs)[:-1])
        self.shortcut = _conv(inputs, outputs, kernel=1, stride=2)[:-1]

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def _conv(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        _conv(inputs, inputs, stride=stride, groups=inputs), _conv(inputs, outputs, kernel=1)
    )


def _head(features: int, classes: int, dropout: float) -> list[nn.Module]:
    return [
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(features, classes),
    ]
