"""How a baseline could be better. The sizes of reference are rules of thumb."""

import math

_WINDOWS = 8  # the reference's own error is then small beside a window's
_SAMPLES_PER_EVIDENCE = 50

NO_PROPERTIES = (
    "The baseline lacks the plain properties of its inputs, such as brightness. Calibrating again "
    "would let `explain` name what changed in files, and in alerts whose earlier inputs are gone."
)


def advise(
    samples: int, frames: float, window_samples: int, false_alarm_probability: float | None
) -> list[str]:
    """`frames` is how many consecutive samples of the reference count as one."""
    has = f"The reference has {samples:,} samples"
    if frames > 1:
        has += f", in runs of similar frames that count as about {samples / frames:,.0f}"
    advice = []
    if samples < (needed := _WINDOWS * window_samples):
        advice.append(
            f"{has}: too few for windows of {window_samples:,}, so its own error hides small "
            f"shifts. Calibrate on at least {needed:,} samples, or use smaller windows."
        )
    if false_alarm_probability:
        windows = 1 / false_alarm_probability
        needed = 100 * math.ceil(_SAMPLES_PER_EVIDENCE * math.log(windows) * frames / 100)
        if samples < needed:
            advice.append(
                f"{has}: too few to back a budget of one false alarm in {windows:,.0f} windows. "
                f"Calibrate on at least {needed:,} samples."
            )
    return advice


def what_calibrating_adds(labelled: bool) -> str:
    """For a classifier's baseline from the last release."""
    gains = "a class_mix_change free of sampling noise, and a p_value that also tests the outputs"
    if labelled:
        gains += (
            ". The accuracy estimate would be rehearsed for this model, and selection would use the"
            " records' labels and be wary of models that know few classes"
        )
    return f"The baseline is from an earlier release. Calibrating again would add {gains}."
