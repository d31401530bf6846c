import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from monitor.domain.errors import BadRecord, Cause, ModelError, MonitorError
from monitor.domain.records import Batch
from monitor.models.backends import recorder
from tests.models import plain
from tests.models.rig import layer_scores, load, noise, odd, scores_of, tally_of

PRECISIONS = ("float32", "bfloat16")
IMAGES = noise(6, 3, 12, 12)


def calls_of(module):
    sizes = []
    module.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0])))
    return sizes


def test_measuring_changes_no_output_buffer_or_input():
    model, inputs = odd("in place"), IMAGES.copy()
    before = copy.deepcopy(model.module.state_dict())
    measured = model.measure([Batch(inputs)])
    (feed,) = model.feeds([Batch(inputs)])
    raw = model.forward(feed)
    np.testing.assert_array_equal(measured.log_probs, raw.double().log_softmax(1))
    np.testing.assert_array_equal(inputs, IMAGES)
    torch.testing.assert_close(model.module.state_dict(), before, rtol=0, atol=0)


def test_small_batches_share_passes_and_keep_their_order():
    model = load()
    records = [IMAGES[:1], IMAGES[1:4], noise(2, 3, 9, 20), IMAGES[4:]]
    apart = np.concatenate([model.measure([Batch(each)]).mean for each in records])
    passes = calls_of(model.module)
    together = model.measure([Batch(each) for each in records])
    np.testing.assert_allclose(together.mean, apart, atol=1e-5)
    assert passes == [4, 2, 2]


def test_a_large_batch_is_measured_in_bounded_passes():
    model, batch = load(), Batch(noise(20, 3, 224, 224))
    passes = calls_of(model.module)
    assert len(model.measure([batch])) == 20
    assert max(passes) == model.batch_size(batch) < 20


def test_rows_stay_with_their_samples_when_a_layer_sees_regions():
    model = odd("regions")
    apart = np.concatenate([model.measure([Batch(each[None])]).count for each in IMAGES])
    np.testing.assert_array_equal(model.measure([Batch(IMAGES)]).count, apart)


def test_a_layer_that_never_runs_is_left_out():
    assert list(layer_scores(odd("none"), IMAGES)) == ["norm"]


def test_threads_share_a_model():
    model, records = odd("view"), [noise(4, 3, 24, 24, seed=seed) for seed in range(32)]
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(lambda record: layer_scores(model, record), records))
    assert shared == [pytest.approx(layer_scores(model, each), rel=1e-5) for each in records]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (noise(2, 4, 12, 12), Cause.WRONG_SHAPE),
        (noise(2, 1, 12, 12), Cause.WRONG_SHAPE),
        (noise(2, 3, 2, 2), Cause.WRONG_SHAPE),
        (noise(3, 12, 12), Cause.WRONG_SHAPE),
        (noise(7), Cause.WRONG_SHAPE),
        (noise(0, 3, 12, 12), Cause.EMPTY),
        (noise(2, 3, 0, 12), Cause.EMPTY),
        (IMAGES * np.nan, Cause.NON_FINITE),
        (IMAGES * 1e30, Cause.NON_FINITE),
        (IMAGES.astype(float) * 1e300, Cause.NON_FINITE),
        (IMAGES.astype(complex), Cause.WRONG_TYPE),
        (np.broadcast_to(np.float32(0), (1, 3, 4000, 4000)), Cause.OVERSIZED),
    ],
)
def test_a_bad_record_costs_only_itself(inputs, cause):
    model = load()
    passes = calls_of(model.module)
    before = layer_scores(model, IMAGES)
    assert model.batch_size(Batch(inputs)) >= 1
    with pytest.raises(BadRecord) as refusal:
        model.measure([Batch(inputs)])
    assert refusal.value.cause is cause
    assert layer_scores(model, IMAGES) == before
    assert passes[-1] == len(IMAGES)


@pytest.mark.parametrize("quirk", ["squeeze", "squeeze, softmax"])
@pytest.mark.parametrize("samples", [1, 2, 6])
def test_a_network_that_squeezes_takes_any_number_of_samples(quirk, samples):
    model = odd(quirk)
    expected = plain.scores(odd("none").module, IMAGES[:samples])["wasserstein"]
    measured = model.measure([Batch(IMAGES[:samples])])
    assert scores_of(measured.tally().moments) == pytest.approx(expected, rel=1e-4)
    realigned = model.realign([Batch(IMAGES[:samples])], measured.tally().moments)
    assert measured.log_probs.shape == (samples, 6)
    np.testing.assert_allclose(realigned, measured.log_probs, atol=1e-4)


@pytest.mark.parametrize("shape", [(4, 7), (2, 3, 4, 4, 4)])
def test_axes_that_torch_has_not_implemented_are_the_records_fault(shape):
    with pytest.raises(BadRecord, match="refuses samples of shape"):
        odd("reflect").measure([Batch(noise(*shape))])


def test_any_failure_of_a_working_model_is_the_records_fault():
    model = odd("by width")
    before = layer_scores(model, IMAGES)
    with pytest.raises(BadRecord, match=r"shape \[3, 9, 9\].*KeyError"):
        model.measure([Batch(noise(2, 3, 9, 9))])
    assert layer_scores(model, IMAGES) == before


def test_a_model_that_has_stopped_working_rejects_nothing():
    model = odd("none")
    model.measure([Batch(IMAGES[:2])])
    model.module.quirk = "broken"
    with pytest.raises(ModelError, match=r"took before.*licence server"):
        model.measure([Batch(IMAGES)])


def test_a_passing_failure_rejects_nothing():
    model = load()
    before = layer_scores(model, IMAGES)

    def fail_once(*_):
        handle.remove()
        raise RuntimeError("interrupted")

    handle = model.module.register_forward_hook(fail_once)
    assert layer_scores(model, IMAGES) == before


def test_channels_that_a_frozen_layer_would_broadcast_are_refused():
    model = load("torchvision.ops:FrozenBatchNorm2d", args={"num_features": 3})
    assert model.frozen
    with pytest.raises(BadRecord, match="takes 3 channels"):
        model.measure([Batch(noise(2, 1, 4, 4))])


def test_a_stated_input_shape_is_enforced():
    with pytest.raises(BadRecord, match=r"takes \[3, 8, 8\]"):
        load(input_shape=[3, 8, 8]).measure([Batch(IMAGES)])


def test_running_out_of_memory_is_not_the_records_fault():
    with pytest.raises(MonitorError, match="could not run on cpu") as failure:
        odd("out of memory").measure([Batch(IMAGES)])
    assert not isinstance(failure.value, BadRecord)


def test_a_bug_in_measuring_is_not_the_records_fault(monkeypatch):
    monkeypatch.setattr(recorder, "read_layer", lambda tap, x, *_: x.view(7))
    with pytest.raises(RuntimeError, match="invalid for input"):
        load().measure([Batch(IMAGES)])


def test_a_missing_device_is_a_model_error():
    with pytest.raises(ModelError, match=r"compute\.device cuda:99 is not usable"):
        load(compute={"device": "cuda:99"})


def test_an_adapter_calls_a_model_that_takes_more():
    with pytest.raises(ModelError, match="give it an adapter"):
        load("Masked").measure([Batch(IMAGES)])
    model = load("Masked", adapter="tests.models.nets:call_masked")
    assert model.measure([Batch(IMAGES)]).log_probs.shape == (6, 4)


def test_folded_batchnorm_is_an_error_that_says_what_to_do():
    with pytest.raises(ModelError, match="folded away at export"):
        load("folded")
    with pytest.raises(ModelError, match=r"no scored layer ran.*as it was trained"):
        odd("bypassed").measure([Batch(IMAGES)])


def test_without_outputs_a_pass_stops_after_the_last_scored_layer():
    model = load(compute={"outputs": False})
    first = model.measure([Batch(IMAGES)])
    head = calls_of(model.module[-1])
    second = model.measure([Batch(IMAGES)])
    assert head == []
    assert first.log_probs is second.log_probs is None
    np.testing.assert_array_equal(second.mean, load().measure([Batch(IMAGES)]).mean)


def test_stopping_early_loses_no_second_call():
    model = odd("twice", drift={"layers": ["norm"]}, compute={"outputs": False})
    assert layer_scores(model, IMAGES) == layer_scores(model, IMAGES)


def test_bfloat16_is_close_but_not_equal():
    exact, rough = (layer_scores(load(compute={"precision": p}), IMAGES) for p in PRECISIONS)
    assert rough == pytest.approx(exact, rel=0.02)
    assert rough != pytest.approx(exact, rel=1e-6)


def test_the_fingerprint_follows_all_that_moments_depend_on():
    variants = [
        {},
        {"args": {"classes": 5}},
        {"preprocess": {"crop": 8}},
        {"adapter": "tests.models.nets:call_masked"},
        {"layout": "NHWC"},
        {"compute": {"precision": "bfloat16"}},
        {"compute": {"outputs": False}},
        {"drift": {"rank_ratio": 0.5}},
        {"drift": {"metric": "cosine"}},
        {"drift": {"layers": ["1"]}},
        {"drift": {"weights": {"1": 0.5}}},
    ]
    assert len({load(**each).fingerprint for each in variants}) == len(variants)
    same = load(accuracy=0.5, compute={"max_loaded_models": 1}, drift={"rank_ratio": 1})
    assert same.fingerprint == load().fingerprint


def test_adopt_takes_the_streams_layers_and_weights():
    probed = tally_of(load(), IMAGES).moments
    model = load(drift={"layers": ["4"], "weights": {"4": 0.5}})
    adopted = model.adopt(probed)
    assert adopted.layout == model.layout
    assert scores_of(adopted) == layer_scores(model, IMAGES)


def test_adopt_refuses_what_does_not_fit():
    partial = tally_of(load(drift={"layers": ["4"]}), IMAGES).moments
    with pytest.raises(BadRecord, match="does not measure 1"):
        load().adopt(partial)
    with pytest.raises(BadRecord, match="rank_ratio"):
        load(drift={"layers": ["4"], "rank_ratio": 0.5}).adopt(partial)
    with pytest.raises(BadRecord, match="no layer 0 of 7 channels"):
        load("tabular", args={"features": 7}).adopt(tally_of(load("tabular"), noise(4, 5)).moments)
