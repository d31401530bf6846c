import pytest

from monitor.domain.decisions import Candidate, Outcome
from monitor.selection.accuracy import Estimate, Gain
from monitor.selection.choice import AccuracyEvidence, SelectionPolicy, by_accuracy, by_drift

POLICY = SelectionPolicy()


def decide_by_drift(active, rival, **keys):
    candidates = [Candidate("day", drift=active, **keys), Candidate("night", drift=rival)]
    return by_drift("day", candidates, POLICY)


def decide_by_accuracy(gain, *, suspects=(), active=0.8, usual=0.85):
    candidates = [Candidate("day", drift=0.1), Candidate("night", drift=0.01)]
    evidence = AccuracyEvidence(
        Estimate(active, active - 0.05, active + 0.05), usual, {"night": gain}, suspects=suspects
    )
    return by_accuracy("day", candidates, evidence, POLICY)


@pytest.mark.parametrize(
    ("active", "rival", "outcome", "words"),
    [
        (0.2, 0.05, Outcome.SWAP, "night has 75% less drift than day (0.05 against 0.2)"),
        (0.5, 0.45, Outcome.SWAP, "10% less drift"),
        (0.2, 0.19, Outcome.NO_FIT, "a swap needs 10%"),
        (0.2, 0.3, Outcome.NO_FIT, "day has the lowest drift"),
        (0.0, 0.0, Outcome.NO_FIT, "day has the lowest drift"),
        (None, 0.01, Outcome.UNKNOWN, "day could not be scored"),
        (0.2, None, Outcome.NO_FIT, "no candidate is eligible"),
    ],
)
def test_lowest_drift(active, rival, outcome, words):
    decision = decide_by_drift(active, rival)
    assert decision.outcome is outcome
    assert decision.choice == ("night" if outcome is Outcome.SWAP else "day")
    assert words in decision.reason


def test_inputs_like_the_reference_need_no_retraining():
    assert decide_by_drift(0.2, 0.3, p_value=0.4).outcome is Outcome.STAY
    assert decide_by_drift(0.2, 0.3, p_value=0.001).outcome is Outcome.NO_FIT


def test_every_model_is_listed_by_drift_and_the_excluded_are_passed_over():
    candidates = [
        Candidate("day", drift=0.3),
        Candidate("broken", excluded="no weights"),
        Candidate("dusk", drift=0.1),
        Candidate("weak", drift=0.0, excluded="under the floor"),
    ]
    decision = by_drift("day", candidates, POLICY)
    assert decision.choice == "dusk"
    assert [each.name for each in decision.candidates] == ["weak", "dusk", "day", "broken"]


@pytest.mark.parametrize(
    ("gain", "suspects", "outcome", "words"),
    [
        (Gain(0.1, 0.02, 0.1), (), Outcome.SWAP, "10.0 points more accurate than day"),
        (Gain(0.1, 0.02, 0.1), {"night"}, Outcome.SWAP, "an estimated 90% against 80%"),
        (Gain(0.1, 0.02, -0.1), (), Outcome.SWAP, "night should be"),
        (Gain(0.1, 0.02, -0.1), {"night"}, Outcome.STAY, "only if the class mix has truly changed"),
        (Gain(0.01, 0.001, 0.01), (), Outcome.STAY, "a swap needs 2.0 points"),
        (Gain(0.03, 0.04, 0.03), (), Outcome.STAY, "give or take 4.0 points"),
        (Gain(-0.1, 0.02, -0.1), (), Outcome.STAY, "no eligible candidate does better"),
    ],
)
def test_guarded(gain, suspects, outcome, words):
    decision = decide_by_accuracy(gain, suspects=suspects)
    assert decision.outcome is outcome
    assert words in decision.reason
    assert decision.candidate("night").estimated_accuracy == pytest.approx(0.8 + gain.value)


def test_a_gain_that_is_not_a_number_justifies_nothing():
    assert decide_by_accuracy(Gain(*[float("nan")] * 3)).choice == "day"


def test_there_is_no_swap_between_two_models_near_chance():
    candidates = [Candidate(name, drift=0.5, accuracy=0.85) for name in ("day", "night")]

    def decide(gain):
        gains = {"night": Gain(gain, 0.005, gain)}
        evidence = AccuracyEvidence(Estimate(0.14, 0.0, 0.9), 0.85, gains, chance=0.1)
        return by_accuracy("day", candidates, evidence, POLICY)

    assert decide(0.04).outcome is Outcome.NO_FIT
    assert "little better than guessing (18%)" in decide(0.04).reason
    assert decide(0.2).outcome is Outcome.SWAP


def test_a_doubtful_leader_gives_way_to_a_sure_runner_up():
    candidates = [Candidate(name, drift=0.1) for name in ("day", "wild", "sure")]
    gains = {"wild": Gain(0.2, 0.3, 0.2), "sure": Gain(0.1, 0.01, 0.1)}
    evidence = AccuracyEvidence(Estimate(0.5, 0.4, 0.6), 0.9, gains)
    assert by_accuracy("day", candidates, evidence, POLICY).choice == "sure"


def test_retraining_is_needed_only_when_the_active_model_is_surely_harmed():
    no_help = Gain(0.0, 0.01, 0.0)
    harmed = decide_by_accuracy(no_help, active=0.5)
    assert harmed.outcome is Outcome.NO_FIT
    assert "fallen from 85% to an estimated 50%" in harmed.reason
    assert decide_by_accuracy(no_help, active=0.75).outcome is Outcome.STAY
    assert decide_by_accuracy(no_help, active=0.5, usual=None).outcome is Outcome.STAY
    unsure = AccuracyEvidence(Estimate(0.5, 0.2, 0.8), 0.85, {})
    assert by_accuracy("day", [Candidate("day", drift=0.1)], unsure, POLICY).outcome is Outcome.STAY
