import pytest
from pydantic import ValidationError

from monitor.config.stream.settings import StreamSettings
from monitor.domain.signals import SIGNALS, Signal

NO_OUTPUTS = {"compute": {"outputs": False}}
SNGP = {"uncertainty": {"type": "sngp"}}
DROPOUT = {"uncertainty": {"type": "mc_dropout"}}


def stream(signal, keys, **limits):
    source = {"type": "directory", "path": "/in"}
    rules = [{"name": "r", "signal": signal, **(limits or {"above": 0.5})}]
    return StreamSettings.model_validate(
        {"source": source, "zoo": "/zoo.yaml", "model": "m", "rules": rules, **keys}
    )


def test_every_signal_has_a_row():
    assert list(SIGNALS) == list(Signal)


@pytest.mark.parametrize(
    ("signal", "keys"),
    [
        *((name, NO_OUTPUTS) for name in ("nll", "brier", "ece", "accuracy", "aleatoric")),
        *((name, NO_OUTPUTS | SNGP) for name in ("epistemic", "aleatoric", "disagreement")),
    ],
)
def test_a_rule_that_lacks_outputs_is_refused(signal, keys):
    with pytest.raises(ValidationError, match=f"{signal} needs compute.outputs: true"):
        stream(signal, keys)


@pytest.mark.parametrize(
    ("signal", "keys"),
    [
        ("aleatoric", {}),
        ("nll", {}),
        ("aleatoric", NO_OUTPUTS | DROPOUT),
        ("epistemic", NO_OUTPUTS | DROPOUT),
        ("class_mix_change", NO_OUTPUTS),
    ],
)
def test_a_rule_that_can_fire_loads(signal, keys):
    assert stream(signal, keys).built_rules[0].signal == signal


@pytest.mark.parametrize(
    ("signal", "limits", "problem"),
    [
        ("drift", {"below": 0}, "never below 0"),
        ("no_data", {"below": "0s"}, "never below 0"),
        ("confidence", {"above": 1}, "never above 1"),
        ("ece", {"above": 5}, "is a fraction"),
        ("brier", {"above": 1}, "never above 1"),
        ("drift", {"above": 1, "resolve_at": -1}, "resolve_at: drift is never below 0"),
    ],
)
def test_a_limit_that_the_signal_cannot_pass_is_refused(signal, limits, problem):
    with pytest.raises(ValidationError, match=problem):
        stream(signal, {}, **limits)
