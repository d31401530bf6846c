"""Judges a run from the raw tables and the peers' own books. It uses none of the product's code."""

import json
import zlib
from collections import Counter, defaultdict
from itertools import pairwise

import psycopg
from psycopg.rows import namedtuple_row

from benchmarks.chaos.outside import SEGMENTS
from tests.support.site import RULE

TABLES = {
    "windows": "id",
    "rejections": "id",
    "alerts": "id",
    "swaps": "generation",
    "seen_evaluations": "turn",
    "seen_generations": "turn",
}


def read_tables(url):
    with psycopg.connect(url, row_factory=namedtuple_row) as connection:
        return {
            name: connection.execute(f"SELECT * FROM {name} ORDER BY {order}").fetchall()
            for name, order in TABLES.items()
        }


def violations(stopped, tables, ledger, messages, calls, published):
    """`stopped` are the tables before the last run closed, and merged, the unfilled windows."""
    evaluated = sorted(seen.window_id for seen in tables["seen_evaluations"])
    if evaluated != [window.id for window in tables["windows"]]:
        yield "some window was not evaluated exactly once"
    yield from _samples(tables, ledger)
    yield from _alerts(stopped)
    yield from _swaps(tables, calls, published)
    yield from _messages(tables, messages)


def _samples(tables, ledger):
    expected = Counter((*at, sample) for at, size in ledger.items() for sample in range(size))
    expected.update((*at, "rejected") for at, size in ledger.items() if not size)
    found = Counter((row.partition, row.offset, "rejected") for row in tables["rejections"])
    for window in tables["windows"]:
        _, *spans = json.loads(zlib.decompress(window.spans))
        own = [
            (p, offset, sample) for p, offset, start, stop in spans for sample in range(start, stop)
        ]
        found.update(own)
        if len(own) != window.samples:
            yield f"window {window.id} counts {window.samples} samples but holds {len(own)}"
    if lost := expected - found:
        yield f"{lost.total()} samples were lost, such as {next(iter(lost))}"
    if doubled := found - expected:
        yield f"{doubled.total()} samples were counted twice, such as {next(iter(doubled))}"


def _alerts(tables):
    """Apply the rule again, to the windows in the order in which they were evaluated."""
    windows = {window.id: window for window in tables["windows"]}
    streaks, firing, expected = Counter(), set(), []
    for seen in tables["seen_evaluations"]:
        window = windows[seen.window_id]
        if window.generation != seen.generation:
            continue
        key = (window.segment, window.generation)
        streaks[key] = streaks[key] + 1 if window.drift > RULE["above"] else 0
        if not streaks[key]:
            firing.discard(window.segment)
        elif streaks[key] >= RULE["for_windows"] and window.segment not in firing:
            firing.add(window.segment)
            expected.append((window.segment, window.time))
    fired = [
        (a.segment, a.fired_at) for a in tables["alerts"] if a.rule == RULE["name"] and a.fired_at
    ]
    if sorted(fired) != sorted(expected):
        yield f"{len(fired)} alerts fired, and the windows call for {len(expected)} others"


def _swaps(tables, calls, published):
    history = [(g.generation, _models(g.model, g.own or {})) for g in tables["seen_generations"]]
    history.insert(0, (0, _models("day", {})))
    if any(earlier[0] >= later[0] for earlier, later in pairwise(history)):
        yield f"generations did not only rise: {history}"
    made = [swap for swap in tables["swaps"] if swap.activated_at]
    if [swap.generation for swap in made] != [generation for generation, _ in history[1:]]:
        yield "the swaps are not the changes of the assignment"
    for swap, ((_, before), (_, after)) in zip(made, pairwise(history), strict=False):
        changes = zip(SEGMENTS, before, after, strict=True)
        moved = {(name, old, new) for name, old, new in changes if old != new}
        if moved != {(name, swap.from_model, swap.to_model) for name in swap.segments or SEGMENTS}:
            yield f"swap {swap.id} did not move just its own segments, from the model they had"
    if set(map(_assignment, published)) != set(history):
        yield "the topic does not hold exactly the first model and the swaps that were made"
    told = set(map(_assignment, calls))
    if len(told) != len(dict(told)) or not told.issuperset(history[1:]):
        yield "the target missed a swap, or was told two assignments for one generation"
    if told and max(told)[1] != history[-1][1]:
        yield f"the target serves {max(told)[1]}, but the database says {history[-1][1]}"


def _assignment(told):
    own = {name: each["model"] for each in told.get("exceptions", ()) for name in each["segments"]}
    return told["generation"], _models(told["model"], own)


def _models(default, own):
    return tuple(own.get(name, default) for name in SEGMENTS)


def _messages(tables, messages):
    """Each change has one message, though it may arrive more than once."""
    ids = defaultdict(set)
    for message_id, body in messages:
        details = body["data"]["details"]
        for each in details.get("alerts", [details]):
            ids[body["type"], each.get("swap_id") or each["alert_id"]].add(message_id)
    expected = {("alert.firing", a.id) for a in tables["alerts"] if a.fired_at}
    expected |= {("alert.resolved", a.id) for a in tables["alerts"] if a.resolved_at}
    # Segments that join a swap share its messages.
    made = [swap for swap in tables["swaps"] if swap.activated_at and not swap.joins]
    expected |= {("swap.rolled_back", swap.id) for swap in made if swap.state == "rolled_back"}
    expected |= {("swap.active", swap.id) for swap in made if not swap.undoes}
    if lost := expected - ids.keys():
        yield f"messages were lost: {sorted(lost)}"
    if doubled := [key for key, seen in ids.items() if len(seen) > 1]:
        yield f"messages were made twice: {doubled}"
