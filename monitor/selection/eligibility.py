"""Which models may replace the active one at all, however well they score."""

from dataclasses import dataclass

from monitor.selection.choice import SelectionPolicy


@dataclass(frozen=True)
class Profile:
    """What is known of a model, apart from how it fares on the inputs."""

    name: str
    accuracy: float | None = None  # on its own validation data
    classes: tuple[str, ...] | None = None  # as the manifest names them
    class_count: int | None = None  # the width of its outputs, or else the manifest's word
    preprocess: object = None  # only compared
    frozen: bool = False
    calibrated: bool = False


def objection(
    candidate: Profile,
    active: Profile,
    policy: SelectionPolicy,
    *,
    preprocessed: bool = False,
    needs_baseline: bool = False,
) -> str | None:
    """Why the candidate may not take over, or None if it may.

    Float records arrive `preprocessed`: made for the active model by whoever sent them.
    """
    if policy.same_classes and (difference := class_difference(candidate, active)):
        return difference
    if preprocessed and candidate.preprocess != active.preprocess:
        return f"the records are floats prepared for {active.name}, and its preprocess differs"
    if candidate.frozen and not candidate.calibrated:
        return "its frozen BatchNorm describes pre-training, so it needs a baseline: run calibrate"
    if needs_baseline and not candidate.calibrated:
        return "the stream's rules need a baseline, and it has none: run calibrate"
    if candidate.accuracy is None or active.accuracy is None:
        return None
    # Rounded, so that 0.72 is not under 0.8 × 0.9.
    floor = round(policy.accuracy_floor * active.accuracy, 9)
    if candidate.accuracy < floor:
        return (
            f"its validation accuracy, {candidate.accuracy:.1%}, is under the floor of {floor:.1%} "
            f"({policy.accuracy_floor:g} × {active.name}'s)"
        )
    return None


def class_difference(candidate: Profile, active: Profile) -> str | None:
    """How the two models' outputs differ in meaning. What is not stated is taken to be shared."""
    counts = (candidate.class_count, active.class_count)
    if None not in counts and counts[0] != counts[1]:
        return f"it has {counts[0]} classes, and {active.name} has {counts[1]}"
    if None in (candidate.classes, active.classes) or candidate.classes == active.classes:
        return None
    if set(candidate.classes or ()) == set(active.classes or ()):
        return f"it has {active.name}'s classes in another order"
    return f"its classes differ from {active.name}'s"
