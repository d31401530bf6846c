from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional

from monitor.uncertainty import predict_mc_dropout
from monitor.uncertainty.dropout import DropoutOn, has_dropout


class Functional(nn.Module):
    def __init__(self, drop_rate):
        super().__init__()
        self.drop_rate = drop_rate

    def forward(self, x):
        return functional.dropout(x, p=self.drop_rate, training=self.training)


class Literal(nn.Module):
    def forward(self, x):
        return functional.dropout(x, 0.5, self.training)


class Holder(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.dropout = dropout

    def forward(self, x):
        return self.dropout(x)


def test_predictive_variance_worked_by_hand():
    linear = nn.Linear(2, 1, bias=False)
    linear.weight.data = torch.tensor([[1.0, 2.0]])
    model = nn.Sequential(nn.Dropout(0.2), linear).eval()
    split = predict_mc_dropout(model, torch.ones(1, 2), passes=3000, precision=4.0)
    # Each term is w·Bernoulli(0.8)/0.8, whose variance is w²·0.2/0.8.
    assert split.mean.item() == pytest.approx(3, 0.03)
    assert split.epistemic.item() == pytest.approx(5 * 0.25, 0.08)
    assert split.variance.item() == pytest.approx(split.epistemic.item() + 1 / 4)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Dropout(0.3), (1, 4000)),
        (nn.Dropout(0.3, inplace=True), (1, 40, 100)),
        (nn.Dropout1d(0.3), (1, 4000, 2)),
        (nn.Dropout2d(0.3), (1, 4000, 2, 2)),
        (nn.Dropout3d(0.3), (1, 4000, 2, 2, 2)),
        (nn.AlphaDropout(0.3), (1, 4000)),
        (nn.FeatureAlphaDropout(0.3), (1, 4000, 2, 2)),
        (Functional(0.3), (1, 4000)),
    ],
)
def test_every_kind_drops_as_it_does_in_training(layer, shape):
    torch.manual_seed(0)
    theirs = layer.train()(torch.ones(shape))
    with DropoutOn(1):
        ours = layer.eval()(torch.ones(shape))
    torch.testing.assert_close(ours.unique(), theirs.unique())
    assert (ours == ours.min()).float().mean() == pytest.approx(0.3, abs=0.03)
    assert (ours == ours.flip(-1)).all() == (theirs == theirs.flip(-1)).all()


def test_transformer_layers_leave_their_fused_path():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    with torch.no_grad(), DropoutOn(0) as dropout:
        layer(torch.ones(2, 3, 8))
    assert dropout.widths == [24, 48, 24]


def test_batchnorm_and_other_threads_are_untouched():
    model = nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(8)).eval()
    inputs = torch.ones(4, 8)
    plain = model(inputs)
    with DropoutOn(0), ThreadPoolExecutor(1) as pool:
        assert not torch.equal(model(inputs), plain)
        assert torch.equal(pool.submit(model, inputs).result(), plain)
    assert torch.equal(model(inputs), plain)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (nn.Linear(2, 2), False),
        (nn.Dropout(0.0), False),
        (Functional(0.0), False),
        (Holder(nn.Dropout(0.0)), False),
        (Holder(nn.Identity()), False),
        (Holder(nn.Dropout(0.1)), True),
        (Functional(0.1), True),
        (Literal(), True),
    ],
)
def test_dropout_is_found_without_running(model, expected):
    assert has_dropout(model) is expected


@pytest.mark.parametrize(
    ("model", "message"),
    [(nn.Dropout(0.0).eval(), "no dropout"), (nn.Dropout(0.5), r"model.eval\(\)")],
)
def test_a_meaningless_estimate_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        predict_mc_dropout(model, torch.ones(1, 2))
