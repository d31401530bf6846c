"""The rows that commands print. Their keys are a public format."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from monitor.domain.alerts import Alert
from monitor.domain.assignment import in_words
from monitor.domain.health import Obstacle
from monitor.domain.signals import FURTHER_SIGNALS, SIGNALS, Scores, Subject
from monitor.domain.swaps import Swap
from monitor.domain.windows import Window
from monitor.health.status import StreamStatus

SCORE_TABLE = {
    "samples": "Samples",
    "drift": "Drift",
    "adjusted_drift": "Adjusted",
    "p_value": "p-value",
    "estimated_accuracy": "Est. accuracy",
    "accuracy": "Accuracy",
    "confidence": "Confidence",
    "epistemic": "Epistemic",
    "moved_most": "Moved most",
}
WINDOW_TABLE = {"time": "Time (UTC)", "segment": "Segment", "model": "Model", **SCORE_TABLE}
WINDOW_COLUMNS = (
    *("time", "stream", "segment", "model", "model_version", "generation", "metric", "samples"),
    *(signal.value for signal, spec in SIGNALS.items() if spec.subject is not Subject.STREAM),
    "layers",
    *FURTHER_SIGNALS,
    *("id", "partition", "moved_most"),
)

ALERT_TABLE = {
    "id": "Id",
    "time": "Since (UTC)",
    "segment": "Segment",
    "rule": "Rule",
    "state": "State",
    "resolved_at": "Resolved",
    "summary": "Summary",
    "what_changed": "What changed",
}
ALERT_COLUMNS = (
    *("id", "time", "fired_at", "resolved_at", "stream", "segment", "rule", "state"),
    *("severity", "value", "summary", "explanation", "diagnosis", "what_changed"),
)

SWAP_TABLE = {
    "id": "Id",
    "time": "Time (UTC)",
    "segments": "Segments",
    "from_model": "From",
    "to_model": "To",
    "state": "State",
    "phase": "Phase",
    "reason": "Reason",
}
SWAP_COLUMNS = (
    *("id", "time", "stream", "from_model", "to_model", "state", "phase", "trigger", "reason"),
    *("generation", "from_version", "to_version", "activated_at", "alert_id", "models", "steps"),
    "segments",
)

REJECTION_TABLE = {
    "time": "Time (UTC)",
    "partition": "Partition",
    "offset": "Offset",
    "file": "File",
    "cause": "Cause",
    "detail": "Detail",
}
REJECTION_COLUMNS = ("stream", *REJECTION_TABLE)


def score_row(samples: int, scores: Scores) -> dict[str, Any]:
    return {
        "samples": samples,
        "drift": scores.drift,
        **scores.signals,
        "moved_most": next(iter(scores.moved_features or scores.moved_layers), None),
        "layers": dict(scores.layers),
    }


def window_row(window: Window) -> dict[str, Any]:
    return {
        "id": window.id,
        "time": window.time,
        "stream": window.stream,
        "segment": window.segment,
        "partition": window.first.partition,
        "model": window.origin.model,
        "model_version": window.origin.version,
        "generation": window.origin.generation,
        "metric": window.origin.metric,
        **score_row(window.samples, window.scores),
    }


def alert_row(alert: Alert) -> dict[str, Any]:
    row = {key: getattr(alert, key) for key in ALERT_COLUMNS[:-1]}
    return {**row, "what_changed": (alert.diagnosis or {}).get("summary")}


def swap_row(swap: Swap) -> dict[str, Any]:
    return {
        **{key: getattr(swap, key) for key in SWAP_COLUMNS[:-3]},
        "models": [asdict(candidate) for candidate in swap.evidence.candidates],
        "steps": [asdict(step) for step in swap.steps],
        "problem": swap.problem,
        "segments": swap.segments and list(swap.segments),
        "joins": swap.joins,
    }


def status_remarks(status: StreamStatus) -> Iterator[str]:
    """What a table of numbers would not tell."""
    yield from (problem.text for problem in status.problems)
    if status.next_step:
        yield from status.next_step.splitlines()
    for model in sorted(set(status.segment_models.values())):
        theirs = [segment for segment, own in status.segment_models.items() if own == model]
        yield f"{model} serves {in_words(theirs)}"
    if status.pinned_segments:
        yield f"pinned: {in_words(status.pinned_segments)}"
    if status.pinned:
        yield f"pinned to {status.active_model}"
    is_told = any(problem.cause is Obstacle.NO_BASELINE for problem in status.problems)
    if status.baseline == "stale" and not is_told:
        yield f"the baseline of {status.active_model} is stale; run `drift-monitor calibrate`"
    if status.segments_overflowed:
        yield f"segments past the first {status.segments:,} share one; raise max_segments"
    if status.lost_records:
        yield f"the source dropped {status.lost_records:,} records before they were read"
    if status.sampled_out_records:
        yield f"sampling passed over {status.sampled_out_records:,} records"
    for verb, ends in (("silenced", status.silenced), ("quarantined", status.quarantined)):
        for name, until in ends.items():
            yield f"{name} is {verb} until {until:%Y-%m-%d %H:%M} UTC"
    held = status.segment_quarantines
    for model in sorted({model for own in held.values() for model in own}):
        theirs = [segment for segment, own in held.items() if model in own]
        yield f"{model} is quarantined for {in_words(theirs)}"
