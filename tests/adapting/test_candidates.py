"""The three kinds of candidate."""

from dataclasses import replace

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
from monitor.scoring.adapting import search
from monitor.scoring.adapting.derive import choose
from monitor.scoring.adapting.imitating import lesson, likeness
from monitor.scoring.adapting.imitating.imitation import describe, imitate, likely_chains
from monitor.scoring.adapting.usable import NotAdapted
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
    assert any(tensor.ndim == 4 for tensor in verdict.attempt.changes.values())


@pytest.mark.parametrize(("slippage", "passes"), [(0.0, True), (0.5, False)])
def test_a_labelled_reference_stands_in_for_a_vote_that_is_level(monkeypatch, slippage, passes):
    def learn(*args):
        return replace(lesson.learn(*args), slippage=slippage)

    monkeypatch.setattr(search, "learn", learn)
    monkeypatch.setattr(search, "vote", lambda mix, probs, _: np.broadcast_to(mix, probs.shape))
    monkeypatch.setattr(search, "can_find_clusters", lambda _: False)
    reference = [labelled(data.reference()[:450])]
    made = adapted(calibrated_day(), window("night").inputs, lambda: reference)
    assert (made.derived is not None) is passes
    assert ("estimated from 150 labelled reference images" in made.reason) is passes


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


def on_their_side(images):
    return data.Images(np.ascontiguousarray(images.inputs.swapaxes(2, 3)), images.labels)


def test_a_shift_that_cannot_be_imitated_teaches_nothing_and_says_so(monkeypatch):
    monkeypatch.setattr(EagerDraft, "distil", lambda *_: pytest.fail("it was taught"))
    inputs, reference = on_their_side(window("clean")).inputs, [labelled(data.reference()[:450])]
    with pytest.raises(NotAdapted, match="the shift cannot be imitated, so labels are needed"):
        chosen(calibrated_day(), [Batch(inputs)], None, lambda: reference, min_gain=0.5)


def test_a_collapse_on_the_part_that_was_not_imitated_is_no_gain():
    inputs, reference = on_their_side(window("night")).inputs, [labelled(data.reference()[:450])]
    assert adapted(calibrated_day(), inputs, lambda: reference).derived is None


def test_the_model_tells_which_imitation_is_closest(monkeypatch):
    chains = [{"inversion": 0}, {}, {"noise": 6}]
    monkeypatch.setattr(likeness, "likely_chains", lambda *_: chains)
    dim, reference = window("clean").inputs // 5, [labelled(data.reference()[:600])]
    episode, _ = choose(calibrated_day(), "day", [Batch(dim)], None, LONG, 0.02)
    images = (episode.draft.images(each, 10**6) for each in (reference, [Batch(dim)]))
    chain, explained = likeness.closest_chain(episode, *images)
    assert chain == {}
    assert explained > 0.95
