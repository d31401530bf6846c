"""Labels of single samples: which to ask for, checking them, and the accuracy that they show."""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from monitor.domain.alerts import Alert
from monitor.domain.errors import NotFound, Unavailable, UsageError
from monitor.domain.windows import SampleAddress, SampleLabel
from monitor.examples.gallery import POOL
from monitor.examples.picking import fair_order
from monitor.examples.reading import draw, fetch
from monitor.examples.survey import Surveyed, class_names, survey
from monitor.runtime.stream import Stream
from monitor.selection.accuracy import NORMAL_95, Estimate
from monitor.selection.few_labels import Labelled, combine
from monitor.store import labels, windows
from monitor.store.charts import stretches
from monitor.store.charts.stretches import Stretch
from monitor.store.database import Database, Transaction

MAX_COUNTED = 512
"""The newest labels of an episode that its accuracy is worked out from."""

_ESTIMATED_WINDOWS = 200
_REMEMBERED = 20_000

ModelVersion = tuple[str, str]
Predict = Callable[[Collection[SampleAddress], ModelVersion | None], Mapping[SampleAddress, int]]


class Score(NamedTuple):
    """How one model does on the labelled samples."""

    right: int
    samples: int
    accuracy: Estimate | None


@dataclass(frozen=True)
class EpisodeAccuracy:
    estimated: Estimate | None  # without labels
    served: Score  # its accuracy takes the estimate into account
    rival: Score | None  # by the labels alone


def labels_in(tx: Transaction, stretch: Stretch) -> dict[SampleAddress, SampleLabel]:
    """Oldest first."""
    given = labels.of_samples(tx, stretch.stream)
    own = stretches.among(tx, stretch, {address.window for address in given})
    return {address: label for address, label in given.items() if address.window in own}


def unlabelled_pool(
    database: Database, stream: Stream, stretch: Stretch, count: int
) -> list[Surveyed]:
    """A fair sample of about `count` that nobody has labelled yet."""
    with database.read() as tx:
        known = labels_in(tx, stretch)
    drawn = draw(database, stream, stretch, count + len(known))
    return survey(stream, (sample for sample in drawn if sample.where.address not in known)).samples


def next_to_label(
    database: Database, stream: Stream, stretch: Stretch, count: int
) -> list[Surveyed]:
    return fair_order(unlabelled_pool(database, stream, stretch, POOL))[:count]


def check(database: Database, stream: Stream, given: Mapping[str, Sequence[int]]) -> None:
    """Refuse the labels of samples that the stream lacks, and classes that its model lacks."""
    addresses = {id: address for id in given if (address := SampleAddress.of(id))}
    with database.read() as tx:
        stored = windows.by_id(tx, {address.window for address in addresses.values()})
    own = {window.id: window for window in stored if window.stream == stream.name}
    for id, (window, offset, row) in addresses.items():
        spans = own[window].spans if window in own else ()
        if not any(s.position.offset == offset and s.start <= row < s.stop for s in spans):
            raise NotFound(f"{id}: {stream.name} has no such sample, or retention has removed it")
        if len(given[id]) != 1:
            raise UsageError(f"{id}: has {len(given[id])} labels; give a sample one")
    classes = stored and _class_count(database, stream, stored[0].origin.model, addresses.values())
    for id in addresses:
        if classes and given[id][0] >= classes:
            raise UsageError(f"{id}: {given[id][0]} is no class; they are 0 to {classes - 1}")


def _class_count(
    database: Database, stream: Stream, model: str, addresses: Collection[SampleAddress]
) -> int | None:
    """The manifest's or, if it states none, what the model's outputs show."""
    if names := class_names(stream, model):
        return len(names)
    try:
        found = survey(stream, fetch(database, stream, islice(addresses, 8))).samples
    except Unavailable:  # a person's work is not refused for an outage
        return None
    return max((each.classes for each in found), default=None)


class Predictions:
    """Remembers what models said of samples, so that a new label costs no pass. One thread's."""

    def __init__(self) -> None:
        self._known: OrderedDict[tuple[ModelVersion | None, SampleAddress], int | None]
        self._known = OrderedDict()

    def note(self, surveyed: Sequence[Surveyed], model: ModelVersion | None = None) -> None:
        """A sample without a prediction is left out, since its model may fail only for now."""
        answered = (each for each in surveyed if each.prediction is not None)
        self._known.update({(model, each.where.address): each.prediction for each in answered})
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)

    def of(
        self,
        database: Database,
        stream: Stream,
        addresses: Collection[SampleAddress],
        model: ModelVersion | None = None,
    ) -> dict[SampleAddress, int]:
        """By the model that served each, unless one is named. Those that are gone are left out."""
        if new := [address for address in addresses if (model, address) not in self._known]:
            surveyed = survey(stream, fetch(database, stream, new), model).samples
            gone = set(new).difference(each.where.address for each in surveyed)
            self._known.update(dict.fromkeys((model, address) for address in gone))
            self.note(surveyed, model)
        found = ((address, self._known.get((model, address))) for address in addresses)
        return {address: prediction for address, prediction in found if prediction is not None}


def accuracy_of(
    database: Database, alert: Alert, stretch: Stretch, predict: Predict, rival: ModelVersion | None
) -> EpisodeAccuracy:
    """Only the labels of fairly drawn samples count: hard ones would make any model look bad."""
    with database.read() as tx:
        fair = [(at, each.label) for at, each in labels_in(tx, stretch).items() if each.is_fair]
        signals = stretches.newest_signals(tx, stretch, _ESTIMATED_WINDOWS)
        total = stretches.size(tx, stretch).samples
    truth = dict(fair[-MAX_COUNTED:])
    estimates = list(filter(None, map(Estimate.among, signals)))
    estimated = Estimate(*np.mean(estimates, axis=0).tolist()) if estimates else _told(alert)
    of_records = list(filter(None, map(Labelled.among, signals)))

    def counted(model: ModelVersion | None) -> Labelled:
        said = predict(truth, model) if truth else {}
        return Labelled(sum(truth[at] == prediction for at, prediction in said.items()), len(said))

    def score(labelled: Labelled, prior: Estimate | None) -> Score:
        if not labelled.samples:
            return Score(0, 0, prior)
        accuracy = combine(prior, labelled, total) if prior else wilson(labelled)
        return Score(round(labelled.right), round(labelled.samples), accuracy)

    # A person may have labelled what the records' labels cover too, so the two are not added up.
    sent = Labelled(sum(x.right for x in of_records), sum(x.samples for x in of_records))
    served = score(max(counted(None), sent, key=lambda each: each.samples), estimated)
    return EpisodeAccuracy(estimated, served, score(counted(rival), None) if rival else None)


def _told(alert: Alert) -> Estimate | None:
    """The estimate that the diagnosis made, which may come before any window has one."""
    told = (alert.diagnosis or {}).get("accuracy")
    if told is None or told["source"] != "estimate":
        return None
    return Estimate(told["value"], told["low"], told["high"])


def wilson(labelled: Labelled) -> Estimate:
    """The share that is right, with Wilson's interval.

    >>> [round(each, 2) for each in wilson(Labelled(20, 40))]
    [0.5, 0.37, 0.63]
    """
    right, samples = labelled
    middle = right + NORMAL_95**2 / 2
    spread = NORMAL_95 * math.sqrt(right * (samples - right) / samples + NORMAL_95**2 / 4)
    low, high = ((middle + sign * spread) / (samples + NORMAL_95**2) for sign in (-1, 1))
    return Estimate(right / samples, max(low, 0.0), min(high, 1.0))
