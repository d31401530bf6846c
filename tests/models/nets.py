"""Small networks with the oddities of real ones, for manifests in these tests to name."""

import torch
from torch import nn


def settled(network):
    """Give the BatchNorm layers statistics and affine terms that differ from their defaults."""
    for module in network.modules():
        if getattr(module, "running_var", None) is not None:
            module.running_mean.normal_(0, 0.3)
            module.running_var.uniform_(0.05, 1.5)
            module.weight.data.uniform_(0.5, 1.5)
            module.bias.data.normal_(0, 0.2)
    return network


def _head(channels, classes=4):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)


def cnn(channels=3, classes=4):
    return settled(
        nn.Sequential(
            *(nn.Conv2d(channels, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(inplace=True)),
            *(nn.Conv2d(6, 24, 3, stride=4), nn.BatchNorm2d(24, eps=1e-3), nn.ReLU()),
            *_head(24, classes),
        )
    )


def tabular(features=5):
    layers = nn.BatchNorm1d(features), nn.Linear(features, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)
    return settled(nn.Sequential(*layers))


def signals():
    return settled(nn.Sequential(nn.Conv1d(2, 6, 3), nn.BatchNorm1d(6)))


def volumes():
    return settled(nn.Sequential(nn.Conv3d(2, 4, 2), nn.BatchNorm3d(4)))


def bare_norm(mean=0.0, var=1.0):
    norm = nn.BatchNorm2d(3)
    norm.running_mean.fill_(mean)
    norm.running_var.fill_(var)
    return nn.Sequential(norm)


def kinds():
    """Sync, frozen (with eps 0) and fused BatchNorm."""
    from timm.layers import BatchNormAct2d, FrozenBatchNormAct2d
    from torchvision.ops import FrozenBatchNorm2d

    norms = nn.SyncBatchNorm(6), FrozenBatchNorm2d(6, 0), BatchNormAct2d(6), FrozenBatchNormAct2d(6)
    blocks = (layer for norm in norms for layer in (norm, nn.Conv2d(6, 6, 1)))
    return settled(nn.Sequential(nn.Conv2d(3, 6, 3), *blocks))


@torch.no_grad()
def dead():
    network = cnn()
    network[0].weight[0] = network[0].bias[0] = 0
    network[1].running_mean[0], network[1].running_var[0] = 0, 6e-45
    network[1].weight[1] = 0
    return network


def folded():
    return nn.Sequential(nn.Conv2d(3, 6, 3), nn.ReLU(), *_head(6))


class Odd(nn.Module):
    """A network whose forward pass has one quirk."""

    def __init__(self, quirk):
        super().__init__()
        self.quirk = quirk
        self.conv = nn.Conv2d(3, 6, 3)
        self.norm = nn.BatchNorm2d(6)
        self.auxiliary = nn.BatchNorm2d(6)
        self.head = nn.Sequential(*_head(6))
        settled(self)

    def forward(self, x):
        if self.quirk == "in place":
            x.mul_(2)
        if self.quirk == "reflect":
            x = nn.functional.pad(x, (1, 1, 1, 1), mode="reflect")
        if self.quirk == "by width":
            x = x * {12: 1.0}[x.shape[-1]]
        x = self.conv(x)
        match self.quirk:
            case "bypassed":
                return self.head(x)
            case "twice":
                return self.head(self.norm(self.norm(x)[:, :, ::2].relu()))
            case "keyword":
                return self.head(self.norm(input=x))
            case "view":
                return self.norm(x).view(len(x), -1)[:, :4]
            case "regions":  # as a detector's head sees them: several to an image, or none
                regions = torch.cat([x[:, :, :4], x[:, :, 4:8]])
                return self.auxiliary(regions[regions[:, 0, 0, 0] > 0]), self.norm(x)
            case "squeeze":
                return self.norm(x).mean((2, 3), keepdim=True).squeeze()
            case "squeeze, softmax":
                return self.norm(x).mean((2, 3), keepdim=True).squeeze().log_softmax(1)
            case "broken":
                raise RuntimeError("its licence server is down")
            case "out of memory":
                torch.empty(1 << 60, dtype=torch.uint8)
        return self.head(self.norm(x))


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = cnn()

    def forward(self, x, mask):
        return {"scores": self.body(x * mask)}


def call_masked(model, inputs):
    return model(inputs, torch.ones_like(inputs))["scores"]


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, ids):
        return self.block(self.embed(ids)).mean(1)


def other_norms():
    """Square inputs as wide as their channels, so that only the layer tells the channel axis."""
    from timm.layers import LayerNorm2d

    return nn.Sequential(nn.Conv2d(3, 6, 1), nn.GroupNorm(2, 6), LayerNorm2d(6), nn.LayerNorm(6))


def tied():
    network = nn.Sequential(nn.Linear(5, 5), nn.BatchNorm1d(5), nn.Linear(5, 5))
    network[2].weight = network[0].weight
    return network


def halve(image):
    from torchvision.transforms.functional import to_tensor

    return to_tensor(image.resize((8, 8))) / 2
