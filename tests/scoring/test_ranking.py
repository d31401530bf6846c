from dataclasses import replace

import numpy as np
import pytest
import torch

from monitor.domain.decisions import Outcome
from monitor.domain.errors import UsageError
from monitor.domain.records import Batch
from monitor.domain.signals import Metric
from monitor.offline.fine_tuning import order_for_fine_tuning
from monitor.scoring.comparing import ranking
from monitor.scoring.comparing.gains import weigh
from monitor.scoring.comparing.model_pass import Inputs, run_model
from monitor.selection.choice import SelectionPolicy
from monitor.selection.pooling import pool_evidence
from tests.support import blobs
from tests.support.blobs import calibrate, draw, scorers_of, weights

pytestmark = pytest.mark.slow

GUARDED, BY_DRIFT = SelectionPolicy(), SelectionPolicy(strategy="lowest_drift")
NIGHT = draw(256, "night")
SKEWED = [0.85, 0.15, 0, 0]


def rank(scorers, active, batches, policy, **options):
    """Without the labels, which would give the answer away."""
    unlabelled = [replace(batch, labels=None) for batch in batches]
    return ranking.rank(scorers, active, unlabelled, policy, **options)


def zoo(folder, **more):
    models = {"day": {"weights": weights()}, "night": {"weights": weights("night", seed=1)}}
    return scorers_of(folder, **(models | more))


def calibrated(folder, **more):
    scorers = zoo(folder, **more)
    calibrate(scorers, "day", draw(600, seed=7))
    calibrate(scorers, "night", draw(600, "night", seed=8))
    return scorers


@pytest.fixture(scope="module")
def scorers(tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("zoo"))


def test_without_baselines_the_lowest_drift_wins(tmp_path):
    scored = []
    decision = rank(zoo(tmp_path), "day", [NIGHT], GUARDED, on_progress=scored.append)
    assert (decision.choice, decision.strategy) == ("night", "lowest_drift")
    assert [each.name for each in decision.candidates] == ["night", "day"]
    assert scored == ["day", "night"]


def test_unlabelled_baselines_leave_it_to_drift(tmp_path):
    scorers = zoo(tmp_path)
    calibrate(scorers, "day", draw(600), labelled=False)
    assert rank(scorers, "day", [NIGHT], GUARDED).strategy == "lowest_drift"


@pytest.mark.parametrize("mix", [None, SKEWED])
def test_guarded_selection_finds_the_specialist_and_knows_both_accuracies(scorers, mix):
    window = draw(256, "night", mix)
    decision = rank(scorers, "day", [window], GUARDED)
    assert (decision.choice, decision.strategy) == ("night", "guarded")
    for each in decision.candidates:
        truth = blobs.accuracy(scorers, each.name, window)
        assert each.estimated_accuracy == pytest.approx(truth, abs=0.08)


@pytest.mark.parametrize("mix", [None, SKEWED, [0, 1, 0, 0], [1, 0, 0, 0]])
def test_a_change_of_class_mix_alone_keeps_the_model(scorers, mix):
    assert rank(scorers, "day", [draw(256, mix=mix)], GUARDED).outcome is Outcome.STAY


@pytest.mark.parametrize("metric", Metric)
def test_a_useless_model_of_lowest_drift_fools_only_the_papers_rule(tmp_path, metric):
    idle = {"weights": weights("storm", steps=0)}
    scorers = scorers_of(tmp_path, metric, day={"weights": weights()}, idle=idle)
    calibrate(scorers, "day", draw(600, seed=7))
    storm = [draw(256, "storm")]
    assert rank(scorers, "day", storm, BY_DRIFT).choice == "idle"
    decision = rank(scorers, "day", storm, GUARDED)
    assert decision.outcome is Outcome.NO_FIT
    assert "needs retraining" in decision.reason


@pytest.mark.parametrize("name", ["day", "night"])
def test_one_labelled_baseline_is_enough(tmp_path, name):
    scorers = zoo(tmp_path)
    calibrate(scorers, name, draw(600, "night" if name == "night" else "none", seed=7))
    decision = rank(scorers, "day", [NIGHT], GUARDED)
    assert (decision.choice, decision.strategy) == ("night", "guarded")


def test_chunking_does_not_matter_past_the_judged_sample(scorers):
    window = draw(1500, "night")
    whole = rank(scorers, "day", [window], GUARDED)
    parts = rank(scorers, "day", [window[:1], window[1:1], window[1:700], window[700:]], GUARDED)
    for one, other in zip(whole.candidates, parts.candidates, strict=True):
        assert one.drift == pytest.approx(other.drift, rel=1e-4)
        assert one.estimated_accuracy == pytest.approx(other.estimated_accuracy, abs=1e-3)


@pytest.mark.parametrize("samples", [1, 15])
def test_a_tiny_window_is_decided_by_drift_and_says_so(scorers, samples):
    decision = rank(scorers, "day", [NIGHT[:samples]], GUARDED)
    assert decision.strategy == "lowest_drift"
    assert "takes 16 samples" in decision.reason


def test_no_inputs_or_no_active_model_is_unknown(scorers):
    assert rank(scorers, "day", [NIGHT[:0]], GUARDED).outcome is Outcome.UNKNOWN
    assert rank(scorers, "gone", [NIGHT], GUARDED).outcome is Outcome.UNKNOWN
    refused = rank(scorers, "day", [Batch(np.ones((32, 5), np.float32))], GUARDED)
    assert (refused.outcome, refused.choice) == (Outcome.UNKNOWN, "day")
    assert "refuses the inputs" in refused.reason


def test_a_model_that_does_not_load_costs_only_itself(tmp_path):
    scorers = calibrated(tmp_path, broken={"weights": {"stray": torch.ones(1)}})
    decision = rank(scorers, "day", [NIGHT], GUARDED)
    assert decision.choice == "night"
    assert decision.candidates[-1].drift is None
    assert "stray" in decision.candidates[-1].excluded
    assert rank(scorers, "broken", [NIGHT], GUARDED).outcome is Outcome.UNKNOWN


@pytest.mark.parametrize(
    ("entry", "keys", "words"),
    [
        ({}, {"excluded": {"night": "quarantined"}}, "quarantined"),
        ({}, {"needs_baseline": True}, "need a baseline"),
        ({"frozen": True}, {}, "frozen"),
        ({"accuracy": 0.5}, {}, "under the floor"),
        ({"preprocess": {"mean": 0.5}}, {}, "preprocess differs"),
        ({"outputs": "none"}, {}, "no class probabilities"),
        ({"args": {"classes": 6}, "weights": weights("night", classes=6)}, {}, "6 classes"),
    ],
)
def test_an_ineligible_model_is_scored_but_not_chosen(tmp_path, entry, keys, words):
    scorers = zoo(tmp_path, night={"weights": weights("night", seed=1)} | entry)
    calibrate(scorers, "day", draw(600, seed=7))
    decision = rank(scorers, "day", [NIGHT], GUARDED, **keys)
    assert (decision.outcome, decision.choice) == (Outcome.NO_FIT, "day")
    assert decision.candidate("night").drift < decision.candidate("day").drift
    assert words in decision.candidate("night").excluded
    assert words in decision.reason


def test_models_of_other_classes_are_compared_by_drift_if_allowed(tmp_path):
    wide = {"args": {"classes": 6}, "weights": weights("storm", classes=6)}
    scorers, policy = calibrated(tmp_path, wide=wide), replace(GUARDED, same_classes=False)
    decision = rank(scorers, "day", [draw(256, "storm")], policy)
    assert decision.choice == "wide"
    assert "by drift alone: wide has other classes" in decision.reason


def test_models_that_do_not_classify_are_compared_by_drift(tmp_path):
    models = {name: {"weights": weights(name), "outputs": "none"} for name in ("none", "night")}
    scorers = scorers_of(tmp_path, **models)
    calibrate(scorers, "none", draw(600))
    assert rank(scorers, "none", [NIGHT], GUARDED).choice == "night"


@pytest.mark.parametrize("policy", [GUARDED, BY_DRIFT])
def test_a_head_to_head_scores_no_other_model_and_never_calls_for_retraining(tmp_path, policy):
    scorers = calibrated(tmp_path, twin={"weights": weights()})
    decision = rank(scorers, "day", [NIGHT], policy, only=["twin"])
    assert decision.outcome is Outcome.STAY
    assert {each.name for each in decision.candidates} == {"day", "twin"}


def test_a_specialist_in_some_classes_does_not_vouch_for_itself(tmp_path):
    half = (0.5, 0.5, 0, 0)
    scorers = scorers_of(tmp_path, day={"weights": weights()}, half={"weights": weights(mix=half)})
    calibrate(scorers, "day", draw(600, seed=7))
    calibrate(scorers, "half", draw(600, mix=half, seed=7))
    window = draw(256)
    decision = rank(scorers, "half", [window], GUARDED)
    assert decision.choice == "day"
    for each in decision.candidates:
        truth = blobs.accuracy(scorers, each.name, window)
        assert each.estimated_accuracy == pytest.approx(truth, abs=0.06)


def outdate(scorers):
    """Make its baselines those of the last release."""
    for key, baseline in scorers.baselines.items():
        scorers.baselines[key] = replace(baseline, mix_fit=replace(baseline.mix_fit, luck=None))


def test_a_few_labels_stop_a_swap_that_the_inputs_alone_call_for(tmp_path):
    scorers = calibrated(tmp_path)
    days = scorers.get("day").model.measure([NIGHT[:48]]).log_probs.argmax(axis=1)
    batches = [replace(NIGHT[:48], labels=days), replace(NIGHT[48:], labels=None)]
    assert ranking.rank(scorers, "day", batches, GUARDED).outcome is Outcome.STAY
    outdate(scorers)
    assert ranking.rank(scorers, "day", batches, GUARDED).choice == "night"


def test_a_model_of_a_few_classes_must_gain_enough_to_repay_its_stay(tmp_path):
    half = (0.5, 0.5, 0, 0)
    scorers = scorers_of(tmp_path, day={"weights": weights()}, half={"weights": weights(mix=half)})
    calibrate(scorers, "day", draw(600, seed=7))
    calibrate(scorers, "half", draw(600, mix=half, seed=7))
    policy = replace(GUARDED, min_accuracy_gain=0.0)
    decision = ranking.rank(scorers, "day", [draw(512, mix=half)], policy)
    assert decision.outcome is Outcome.STAY
    assert "when the classes that it lacks return" in decision.reason


def test_a_thousand_classes(tmp_path):
    models = {
        name: {"args": {"classes": 1000}, "weights": weights(name, classes=1000)}
        for name in ("none", "night")
    }
    scorers = scorers_of(tmp_path, **models)
    for name in models:
        calibrate(scorers, name, draw(600, name, seed=7))
    decision = rank(scorers, "none", [NIGHT], GUARDED)
    assert decision.choice == "night"
    truth = blobs.accuracy(scorers, "night", NIGHT)
    assert decision.candidate("night").estimated_accuracy == pytest.approx(truth, abs=0.08)


def test_fine_tuning_by_drift_ignores_skill_and_by_leep_does_not(tmp_path):
    scorers = scorers_of(
        tmp_path,
        mute={"weights": weights(), "outputs": "none"},
        idle={"weights": weights("night", steps=0)},
        wide={"weights": weights("night", classes=6), "args": {"classes": 6}},
        broken={"weights": {"stray": torch.ones(1)}},
    )
    renamed = [replace(NIGHT, labels=100 - NIGHT.labels)]
    by_drift = [each.name for each in order_for_fine_tuning(scorers, renamed, "drift")]
    assert by_drift[2:] == ["mute", "broken"]
    by_leep = order_for_fine_tuning(scorers, renamed, "leep")
    assert [(each.name, bool(each.excluded)) for each in by_leep] == [
        ("wide", False),
        ("idle", False),
        ("mute", True),
        ("broken", True),
    ]


def test_leep_needs_every_label(scorers):
    with pytest.raises(UsageError, match="a label for every sample"):
        order_for_fine_tuning(scorers, [NIGHT, replace(NIGHT, labels=None)], "leep")


def test_only_a_rival_far_from_its_own_data_is_suspected_of_collapse(scorers):
    def suspects(active, rival, window):
        inputs = Inputs([replace(window, labels=None)])
        own, other = (run_model(scorers, name, inputs) for name in (active, rival))
        return weigh(scorers, own, [other], inputs)

    by_day, by_night = suspects("day", "night", draw(256)), suspects("day", "night", NIGHT)
    assert (by_day.suspects, by_night.suspects) == ({"night"}, set())
    assert pool_evidence([by_night, by_day], [0.5, 0.5]).suspects == {"night"}
