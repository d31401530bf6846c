"""Answering a task's question."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from monitor.controller.adapting.deriver import Deriver
from monitor.controller.tasks.adaptation import decide_with_adaptation, without_adapting
from monitor.controller.tasks.comparison import SampledWindows, compare
from monitor.controller.tasks.home import compare_with_home
from monitor.domain.decisions import Decision, Outcome
from monitor.domain.errors import ModelError
from monitor.domain.signals import POOLED_SAMPLES
from monitor.domain.swaps import Evidence
from monitor.domain.tasks import Purpose, Question, Task, TaskResult, TrafficSample
from monitor.runtime.clock import Clock
from monitor.runtime.late_labels import late_labels
from monitor.runtime.lease import Leadership
from monitor.runtime.reread import reread
from monitor.runtime.stream import Stream
from monitor.scoring.comparing.estimation import estimate_signals
from monitor.scoring.scorer import Scorer
from monitor.selection.pooling import episode
from monitor.store import windows
from monitor.store.database import Database, Transaction
from monitor.swaps.traffic import newest_samples


def answer(claim: Leadership, stream: Stream, task: Task, clock: Clock) -> TaskResult:
    """`claim` is the task's lease. Raises `ModelError` if this replica lacks the active model."""
    question, scorer = task.question, stream.active_scorer(task.question.active)
    if task.purpose is Purpose.ESTIMATE:
        return TaskResult(signals=_estimate(claim.database, stream, scorer, task.subject))
    with claim.database.read() as tx:
        samples = [_windows_of(tx, sample) for sample in question.samples]
    if task.purpose is not Purpose.SELECTION:
        rivals = [question.rival] if question.rival else None
        return TaskResult(*_compare(stream, question, samples, rivals))
    select = partial(_select, stream, question, samples)
    if question.homeward:
        return TaskResult(*select())
    if question.room is not None:
        decision, evidence = _within(question.room, select)
        if stream.settings.swap.adapts and decision.outcome in (Outcome.STAY, Outcome.NO_FIT):
            decision = without_adapting(decision, "swap.max_models_in_use is reached")
        return TaskResult(decision, evidence)
    if stream.settings.swap.adapt is None:
        return TaskResult(*select())
    deriver, quarantined = Deriver(stream, clock), question.quarantined
    return TaskResult(*decide_with_adaptation(claim, stream, deriver, samples, quarantined, select))


def _within(
    room: Collection[str], select: Callable[..., tuple[Decision, Evidence]]
) -> tuple[Decision, Evidence]:
    """If the winner would be one model too many, one that is in use may still help."""
    best, evidence = select()
    if best.outcome is Outcome.SWAP and best.choice not in room:
        second, its_evidence = select(room)
        if second.outcome is Outcome.SWAP:
            return second, its_evidence
    return best, evidence


def _select(
    stream: Stream,
    question: Question,
    samples: Sequence[SampledWindows],
    only: Collection[str] | None = None,
) -> tuple[Decision, Evidence]:
    """The winner may come from the cache, so its file is read before anyone hears of it."""
    verified = set()
    while True:
        decision, evidence = _compare(stream, question, samples, only)
        winner = decision.candidate(decision.choice)
        if decision.outcome is not Outcome.SWAP or winner is None or winner.name in verified:
            return decision, evidence
        verified.add(winner.name)
        with suppress(ModelError):  # the next round reports it, as the cache has let it go
            if stream.scorers.zoo.verify(winner.name).version == winner.version:
                return decision, evidence


def _compare(
    stream: Stream,
    question: Question,
    samples: Sequence[SampledWindows],
    only: Collection[str] | None,
) -> tuple[Decision, Evidence]:
    active = question.active.model
    if question.homeward:
        return compare_with_home(stream, active, samples)
    return compare(stream, active, samples, quarantined=question.quarantined, only=only)


def _windows_of(tx: Transaction, sample: TrafficSample) -> SampledWindows:
    found = windows.by_id(tx, sample.windows)
    cut = (newest_samples(window, sample.windows[window.id]) for window in found)
    kept = [window for window in cut if window.samples]
    return SampledWindows(sample.share, kept, late_labels(tx, kept))


def _estimate(
    database: Database, stream: Stream, scorer: Scorer, window_id: int
) -> dict[str, float]:
    settings = stream.settings.estimate
    with database.read() as tx:
        if not (pooled := windows.by_id(tx, [window_id])):
            return {}
        (window,) = pooled
        if settings.pool_episode:
            earlier = windows.leading_up_to(tx, window, settings.max_samples // window.samples + 1)
            pooled = episode(earlier) or pooled
    inputs = reread(stream, pooled, settings.max_samples)
    signals = estimate_signals(scorer, inputs.batches)
    if signals and inputs.samples > window.samples:
        signals[POOLED_SAMPLES] = inputs.samples
    return signals
