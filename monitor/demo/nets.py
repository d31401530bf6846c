"""The demo's network. A manifest names it as `monitor.demo.nets:build`."""

from collections import OrderedDict

from torch import nn


def build(classes: int = 10, dropout: float = 0.1) -> nn.Module:
    """A four-block convolutional classifier for 1×28×28 images."""
    return nn.Sequential(
        OrderedDict(
            block1=_block(1, 16, stride=2),
            block2=_block(16, 24, stride=2),
            block3=_block(24, 32, stride=1),
            block4=_block(32, 48, stride=2),
            flatten=nn.Flatten(),
            dropout=nn.Dropout(dropout),
            head=nn.Linear(48 * 4 * 4, classes),
        )
    )


def _block(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            conv=nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            norm=nn.BatchNorm2d(outputs),
            relu=nn.ReLU(),
        )
    )
