"""The three kinds of candidate."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.ndimage import gaussian_filter
from torch import nn

from monitor.demo import data, nets
from monitor.domain.errors import BadRecord, UsageError
from monitor.domain.records import Batch
from monitor.models.adapting.eager import EagerDraft
from monitor.scoring.adapting.derive import choose
from monitor.scoring.adapting.imitating import likeness
from monitor.scoring.adapting.imitating.imitation import describe, imitate, likely_chains
from tests.adapting.rig import (
    LONG,
    adapted,
    calibrated_day,
    chosen,
    fresh,
    labelled,
    scorers_of,
    window,
)
from tests.support import blobs


def with_group_norm():
    network = nets.build()
    for block in network[:4]:
        block.norm = nn.GroupNorm(1, block.norm.num_features)
    return network


def test_statistics_allow_for_a_skewed_class_mix():
    some = (1, 7, 8)
    inputs = [Batch(window("fog", classes=some).inputs)]
    verdict, gain = chosen(calibrated_day(), inputs, fresh("fog", some))
    assert "changed class mix" in str(verdict)
    assert gain > 0.15


def test_an_imitated_shift_is_measured_on_a_labelled_reference():
    inputs, reference = [Batch(window("night").inputs)], [labelled(data.reference()[:600])]
    verdict, gain = chosen(calibrated_day(), inputs, fresh("night"), lambda: reference)
    assert verdict.attempt.method == "imitation"
    assert "on 200 labelled reference images" in str(verdict)
    assert gain > 0.2


def test_an_imitated_shift_serves_a_model_without_statistics(tmp_path):
    torch.manual_seed(0)
    network, images = with_group_norm(), data.train()
    optimiser = torch.optim.Adam(network.parameters(), 0.004)
    for rows in np.arange(len(images)).reshape(-1, 40):
        logits = network((torch.tensor(images.inputs[rows]) / 255 - 0.29) / 0.35)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, torch.tensor(images.labels[rows])).backward()
        optimiser.step()
    save_file(network.state_dict(), weights := tmp_path / "net.safetensors")
    scorers = scorers_of({"factory": f"{__name__}:with_group_norm", "weights": weights})
    unlabelled = [Batch(data.reference().inputs[:384])]
    verdict, gain = chosen(scorers, [Batch(window("fog").inputs)], fresh("fog"), lambda: unlabelled)
    assert "unlabelled reference" in str(verdict)
    assert gain > 0.1


def test_some_labels_heal_a_shift_that_cannot_be_imitated():
    def turned(images):
        return data.Images(images.inputs[:, :, ::-1].copy(), images.labels)

    images = turned(window("clean"))
    batches = [labelled(images[:128]), Batch(images.inputs[128:])]
    verdict, gain = chosen(calibrated_day(), batches, turned(fresh("clean")))
    assert verdict.attempt.method == "labels"
    assert "128 held-out labels" in str(verdict)
    assert gain > 0.2


def test_a_table_is_healed_by_statistics_and_its_reference_is_passed_over(tmp_path):
    scorers = blobs.scorers_of(tmp_path, day={"weights": blobs.weights()})
    inputs, test = (blobs.draw(256, "night", seed=seed) for seed in (1, 2))
    verdict, gain = chosen(scorers, [Batch(inputs.inputs)], test, lambda: [blobs.draw(256, seed=3)])
    assert verdict.attempt.method == "statistics"
    assert gain > 0.15


def test_a_label_outside_the_classes_is_refused():
    images = window("fog")
    with pytest.raises(BadRecord, match="classes are 0 to 9"):
        chosen(calibrated_day(), [Batch(images.inputs, images.labels + 1)], images)


def test_a_reference_that_cannot_be_read_leaves_the_statistics():
    def missing():
        raise UsageError("no such file")

    verdict, _ = chosen(calibrated_day(), [Batch(window("fog").inputs)], fresh("fog"), missing)
    assert verdict.attempt.method == "statistics"


def test_the_imitation_finds_the_operations_and_the_tone():
    clean, other = (
        each.inputs[:128] / np.float32(255) for each in (data.reference(), fresh("clean"))
    )
    blurred = 0.2 + 0.5 * gaussian_filter(other, 1.1, axes=(2, 3))
    chain = likely_chains(clean, blurred, lambda: None)[-1]
    assert describe(chain) == "blur, tone"
    images = imitate(clean, blurred, chain, lambda: None)
    assert images.mean() == pytest.approx(blurred.mean(), abs=0.01)
    assert images.std() == pytest.approx(blurred.std(), abs=0.01)
    assert likely_chains(clean, other, lambda: None) == [{}]


def test_a_shift_that_only_shares_a_texture_with_its_imitation_teaches_nothing(monkeypatch):
    monkeypatch.setattr(EagerDraft, "distil", lambda *_: pytest.fail("it was taught"))
    reference, images = [labelled(data.reference()[:600])], window("clean")
    on_their_side = np.ascontiguousarray(images.inputs.swapaxes(2, 3))
    with_one, without = (
        adapted(calibrated_day(), on_their_side, each).reason for each in (lambda: reference, None)
    )
    assert with_one == without


def test_the_model_tells_which_imitation_is_closest(monkeypatch):
    chains = [{"inversion": 0}, {}, {"noise": 6}]
    monkeypatch.setattr(likeness, "likely_chains", lambda *_: chains)
    dim, reference = window("clean").inputs // 5, [labelled(data.reference()[:600])]
    episode, _ = choose(calibrated_day(), "day", [Batch(dim)], None, LONG, 0.02)
    images = (episode.draft.images(each, 10**6) for each in (reference, [Batch(dim)]))
    chain, explained = likeness.closest_chain(episode, *images)
    assert chain == {}
    assert explained > 0.95
