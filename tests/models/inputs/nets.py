"""Small networks that take text, masks or several inputs."""

import torch
from torch import nn

from tests.models.nets import cnn, settled


def bert():
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 64}
    config = BertConfig(vocab_size=50, num_hidden_layers=2, num_attention_heads=2, **sizes)
    return BertForSequenceClassification(config)


class Encoder(nn.Module):
    """torch's own transformer, whose mask is True at padding."""

    def __init__(self, batch_first=True):
        super().__init__()
        self.batch_first = batch_first
        self.embed = nn.Embedding(50, 8)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=batch_first)

    def forward(self, ids, src_key_padding_mask=None):
        x = self.embed(ids if self.batch_first else ids.T)
        x = self.encoder(x, src_key_padding_mask=src_key_padding_mask)
        return x[:, 0] if self.batch_first else x[0]


class TextCnn(nn.Module):
    """It takes no mask, and its convolution shortens the sequence."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 8, padding_idx=0)
        self.body = settled(nn.Sequential(nn.Conv1d(8, 6, 3), nn.BatchNorm1d(6)))

    def forward(self, ids):
        return self.body(self.embed(ids).mT)[:, :, 0]


class Framed(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = cnn()

    def forward(self, pixel_values, pixel_mask=None):
        return self.body(pixel_values)


class Fused(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = cnn()
        self.shops = nn.Embedding(5, 2)
        self.norm = settled(nn.BatchNorm1d(9))

    def forward(self, image, price, shop):
        return self.norm(torch.cat([self.body(image), price, self.shops(shop)], dim=1))


class AddsChannel(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = cnn(channels=1)

    def forward(self, x):
        return self.body(x[:, None])


def one_channel(axes):
    conv, norm = (getattr(nn, f"{kind}{axes}d") for kind in ("Conv", "BatchNorm"))
    return settled(nn.Sequential(conv(1, 4, 3), norm(4)))
