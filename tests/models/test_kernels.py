import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.models.moments.kernels import from_sums, plain_sums, sample_moments
from monitor.models.moments.truncation import truncated_moments

LAYOUTS = [torch.contiguous_format, torch.channels_last]


def assert_close(found, x, axes):
    var, mean = torch.var_mean(x.double(), dim=axes, correction=0)
    assert ((found[0] - mean).abs() <= 2e-5 * var.sqrt() + 2e-7 * mean.abs()).all()
    torch.testing.assert_close(found[1], var, rtol=2e-5, atol=1e-9)


def served_moments(x, centred):
    """By the kernel that the probe would choose."""
    sums = plain_sums(x) if centred else None
    return from_sums(*sums, x[0, 0].numel()) if sums else sample_moments(x, centred)


def pooled(mean, var):
    mean, var = mean.double(), var.double()
    return mean.mean(0), var.mean(0) + mean.var(0, correction=0)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 20), st.integers(1, 40), st.integers(1, 40)),
    layout=st.sampled_from(LAYOUTS),
    dtype=st.sampled_from([torch.float32, torch.bfloat16, torch.float16, torch.float64]),
)
def test_any_shape_layout_and_type(shape, layout, dtype):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    x = x.to(dtype, memory_format=layout)
    original = x.clone()
    assert_close(sample_moments(x), x, (2, 3))
    assert_close(pooled(*served_moments(x, centred=False)), x, (0, 2, 3))
    assert torch.equal(x, original)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("mean", "deviation"), [(0.5, 1), (100, 0.1)])
def test_large_batches_keep_their_precision(layout, mean, deviation):
    x = torch.randn(128, 8, 56, 56, generator=torch.Generator().manual_seed(0)) * deviation + mean
    x = x.to(memory_format=layout)
    assert_close(pooled(*served_moments(x, centred=mean < 1)), x, (0, 2, 3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(3, 64, 56, 56), (1, 2048, 7, 7), (2, 128, 1, 521)])
def test_large_centred_samples_stay_apart(shape, dtype):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    x = (x + torch.arange(len(x)).view(-1, 1, 1, 1)).to(dtype, memory_format=torch.channels_last)
    assert_close(sample_moments(x, centred=True), x, (2, 3))


def test_no_kernel_reads_a_value_back_from_its_device():
    x = torch.empty(4, 6, 5, 5, device="meta")  # has no values, so any read raises
    for mean, var in (sample_moments(x), served_moments(x, centred=True)):
        assert mean.is_meta
        assert var.shape == (4, 6)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_truncation_does_not_swallow_a_non_finite_value(value):
    x = torch.ones(2, 4, 3, 3)
    x[1, 0, 0, 0] = value
    mean, _ = truncated_moments(x, 0.5)
    assert mean.isfinite().all(dim=1).tolist() == [True, False]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("value", [0.1, 0.7, 1.9])
@pytest.mark.parametrize("samples", [1, 16])
def test_flat_frames_do_not_make_sums_drift(layout, value, samples):
    x = torch.full((samples, 8, 112, 112), value).to(memory_format=layout)
    mean, var = pooled(*served_moments(x, centred=True))
    assert mean.tolist() == pytest.approx([value] * 8, rel=2e-5)
    assert var.max() < 2e-5 * value**2
