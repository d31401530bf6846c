"""The swap machine under any order of events and crashes, on a real database and published file."""

import json
import random
import tempfile
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from monitor.config.manifest import ModelEntry
from monitor.config.stream.settings import StreamSettings
from monitor.controller.choosing.decisions import join_group
from monitor.controller.choosing.trigger import may_return_home
from monitor.controller.notifying.dispatcher import Dispatcher
from monitor.controller.swapping.actions import Actions
from monitor.controller.swapping.edits import register_stream, take_up_edits
from monitor.controller.swapping.journal import open_journal, tell
from monitor.controller.swapping.servers import ServerWatch
from monitor.controller.swapping.strays import release_strays
from monitor.controller.swapping.swapper import Swapper
from monitor.domain.decisions import Outcome
from monitor.domain.errors import Conflict, ModelError, Refused, Unavailable
from monitor.domain.messages import publish_destination
from monitor.domain.swaps import Evidence, Phase, Trigger
from monitor.runtime.lease import CONTROLLER, Leadership, Lease
from monitor.runtime.stream import Stream
from monitor.serving.file import FilePublisher
from monitor.store import alerts, streams, swaps
from monitor.store.segments import forget
from monitor.store.upkeep.migrate import open_database
from monitor.store.zoo import assignments
from monitor.swaps import events
from monitor.swaps.drafts import draft, limited
from monitor.swaps.groups import is_joinable
from monitor.swaps.machine import TRANSITIONS, advance
from monitor.swaps.policy import Verdict
from monitor.swaps.situation import Situation
from monitor.telemetry.metrics import Metrics
from monitor.worker.inputs import Worker
from monitor.worker.models import ModelsInUse

MODELS = ("day", "night", "fog")
SEGMENTS = ("dock", "door", "gate", "till")


def routes(told):
    """From a published swap, the model and version of each segment, and of any other."""
    own = {name: each for each in told.get("exceptions", ()) for name in each["segments"]}
    chosen = (own.get(name, told) for name in (*SEGMENTS, None))
    return [(each["model"], each["version"]) for each in chosen]


def everywhere(model):
    return routes({"model": model, "version": f"{model}-0"})


@cache
def empty_database():
    with tempfile.TemporaryDirectory() as folder:
        open_database(f"sqlite:///{folder}/monitor.db").close()
        return Path(folder, "monitor.db").read_bytes()


class Crash(Exception):
    pass


class World:
    """Weights on disk, a serving target, and a fuse that kills the process at a chosen moment."""

    def __init__(self):
        self.files = {name: f"{name}-0" for name in MODELS}
        self.served, self.generation, self.told = everywhere("day"), 0, {}
        self.mood, self.fuse = "well", None

    def tick(self):
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                self.fuse = None
                raise Crash

    def apply(self, activation):
        self.tick()
        model = routes(asdict(activation))
        assert self.told.setdefault(activation.generation, model) == model, "a generation is reused"
        if self.mood == "refusing":
            raise Refused("no")
        if self.mood != "down" and activation.generation >= self.generation:
            self.served, self.generation = model, activation.generation
        if self.mood != "well":
            raise Unavailable("no answer")
        self.tick()

    def confirm(self, activation):
        return self.served == routes(asdict(activation))


class Zoo:
    def __init__(self, world):
        self._world, self._loaded = world, {}
        self.entries = {name: ModelEntry(factory="nets:build") for name in MODELS}
        self.zoo = self

    def candidate(self, name):
        return SimpleNamespace(model=self.load_in_time(name), fingerprint="")

    get = candidate

    def derived(self, name):
        return None

    def load_in_time(self, name):
        return self._loaded.get(name) or self.verify(name)

    def verify(self, name):
        if (version := self._world.files[name]) is None:
            raise ModelError(f"{name} is broken")
        self._loaded[name] = SimpleNamespace(name=name, version=version)
        return self._loaded[name]


class Swapping:
    def __init__(self, folder, mode, shadow=0, approval=False, per_segment=False):
        self.file = folder / "active.json"
        self.file.with_name("monitor.db").write_bytes(empty_database())
        self.database = open_database(f"sqlite:///{self.file.with_name('monitor.db')}")
        self.now, self.world, self.home = datetime(2030, 1, 1, tzinfo=UTC), World(), "day"
        self.swap = {
            "mode": mode,
            "shadow_windows": shadow,
            "approval": approval,
            "per_segment": per_segment,
            "max_models_in_use": 2,
            "publish": {"type": "file", "path": str(self.file)},
            "target": {"type": "http", "url": "http://127.0.0.1/unused", "timeout": "1m"},
        }
        lease = Lease(self.database, CONTROLLER, timedelta(hours=1))
        lease.renew()
        world = self.world

        class Mortal(Leadership):
            @contextmanager
            def write(self):
                with super().write() as tx:
                    yield tx
                    world.tick()
                world.tick()

        self.leadership = Mortal(self.database, CONTROLLER, lease.leadership().epoch)
        self.metrics = Metrics()
        self.restart()
        with self.database.write() as tx:
            streams.touch_segments(tx, "cameras", set(SEGMENTS), self.now)
        self.last, self.excused = self.assignment, set()

    def clock(self):
        self.now += timedelta(milliseconds=1)
        return self.now

    @property
    def assignment(self):
        with self.database.read() as tx:
            return assignments.read(tx, "cameras")

    @property
    def state(self):
        return self.assignment.stream

    def unfinished(self, *phases):
        with self.database.read() as tx:
            return [s for s in swaps.unfinished(tx, "cameras") if not phases or s.phase in phases]

    @contextmanager
    def running(self):
        try:
            with suppress(ModelError):
                yield
        except Crash:
            self.restart()

    def tell(self, swap, event):
        with self.running():
            tell(self.leadership, self.stream, swap, event, self.clock())

    def restart(self):
        keys = {"source": {"type": "directory", "path": "/"}, "zoo": "/zoo.yaml", "swap": self.swap}
        settings = StreamSettings.model_validate(
            {**keys, "model": self.home}, context={"folder": Path("/")}
        )
        self.stream = Stream(
            "cameras", settings, Zoo(self.world), None, None, None, self.world, {}, self.clock()
        )
        publisher = FilePublisher(self.file)
        self.servers = ServerWatch(self.stream, publisher, self.clock)
        self.swapper = Swapper(self.stream, self.servers.published_generation, self.clock)
        self.dispatcher = Dispatcher(
            publish_destination("cameras"), publisher.publish, self.metrics, self.clock
        )
        self.actions = Actions(self.database, "cameras", settings, "ana", self.clock, models=MODELS)
        register_stream(self.database, self.stream, self.stream.loaded_at)
        with suppress(ModelError):
            take_up_edits(self.database, self.stream, self.clock())

    def work(self, steps, fuse, seconds):
        self.now += timedelta(seconds=seconds)
        self.world.fuse = fuse
        with self.running():
            for _ in range(steps):
                self.swapper.run(self.leadership)
            self.servers.run(self.leadership)
            self.dispatcher.run(self.leadership)
            take_up_edits(self.leadership, self.stream, self.clock())
        self.world.fuse = None

    def select(self, model, outcome, segments):
        now = self.assignment
        active = now.of_all(segments)
        segments = segments and tuple(s for s in segments if now.of(s).weights == active.weights)
        if model != active.model:
            swap = draft(now.stream, Trigger.RULE, model, "", self.clock(), self.world.files[model])
            swap = replace(swap, evidence=Evidence(signature=(1.0,)))
            self.tell(limited(swap, segments, active), events.Decided(outcome))

    def join(self, segments):
        """They join the latest decision that still takes them."""
        with self.running(), open_journal(self.leadership, self.stream, self.clock()) as journal:
            recent = swaps.recent(journal.tx, "cameras", [Trigger.RULE], 8) if segments else []
            any(join_group(journal, swap.id, segments) for swap in recent)

    def try_out(self, verdict):
        for swap in self.unfinished(Phase.SHADOW):
            self.tell(swap, events.ShadowEnded(verdict is not Verdict.FAILED, "", Evidence()))
        for swap in self.unfinished(Phase.PROBATION, Phase.LABELS):
            self.tell(swap, events.Judged(verdict, "", swap.evidence))

    def lapse(self):
        for swap in self.unfinished():
            self.tell(swap, events.Lapsed("time passed"))

    def operate(self, action, model, segments):
        waiting = [swap.id for swap in self.unfinished(Phase.APPROVAL, Phase.HELD)]
        arguments = {"approve": waiting[:1], "swap": [model], "pin": [model]}.get(action, [])
        scope = {} if action == "approve" else {"segments": segments}
        if action != "approve" or waiting:
            with suppress(Conflict):
                if (swap := getattr(self.actions, action)(*arguments, **scope)) and action == "pin":
                    self.excused.add(swap.id)

    def overwrite(self, model, broken, reloads):
        self.world.files[model] = None if broken else f"{model}-{self.clock()}"
        if reloads:
            self.restart()

    def edit_config(self, model):
        self.home = model
        self.restart()

    def upset_target(self, mood):
        self.world.mood = mood

    def check_one_swap_applies_generations_rise_and_a_pin_holds(self):
        earlier, self.last = self.last, self.assignment
        was, state = earlier.stream, self.last.stream
        assert len(self.unfinished(Phase.APPLYING)) <= 1
        assert was.generation <= state.generation <= state.issued >= was.issued
        for segment in SEGMENTS:
            before, now = earlier.of(segment), self.last.of(segment)
            assert before.generation <= now.generation
            if now.weights != before.weights:
                assert now.generation > before.generation
                assert not before.pinned or now.arrival in self.excused
            if now.generation != before.generation:
                with self.database.read() as tx:
                    recent = swaps.recent(tx, "cameras", list(Trigger), 64)
                (cause,) = (swap for swap in recent if swap.generation == now.generation)
                assert segment in (cause.segments or SEGMENTS), "others are left alone"

    def come_to_rest(self):
        self.world.mood = "well"
        self.actions.unpin()
        for _ in range(5):
            with suppress(Conflict):
                self.actions.unpin(segments=SEGMENTS)
            self.now += timedelta(minutes=10)
            self.swapper = Swapper(self.stream, self.servers.published_generation, self.clock)
            self.work(3, None, 0)
            self.lapse()
            self.try_out(Verdict.UNKNOWN)
        assert self.unfinished() == [], "every swap ends"
        self.last, published = self.assignment, json.loads(self.file.read_text())
        active = [self.last.of(segment).weights for segment in (*SEGMENTS, None)]
        assert self.world.served == active == routes(published)
        assert published["generation"] == self.state.generation


def random_event(run, rng):
    """Weighted so that swaps begin, fail and collide often within a short walk."""
    model = rng.choice(MODELS)
    size = rng.choice([0, 1, 1, 2, 3]) if run.swap["per_segment"] else 0
    some = tuple(sorted(rng.sample(SEGMENTS, size))) or None
    actions = ["swap", "swap", "roll_back", "pin", "unpin", "unpin"]
    moods = ["well", "well", "well", "down", "refusing", "switching without a word"]
    weighted = [
        (8, run.work, rng.randint(1, 3), rng.choice([None] * 6 + [*range(6)]), rng.randint(0, 90)),
        (4, run.select, model, rng.choice([*Outcome, *[Outcome.SWAP] * 6]), some),
        (2 * bool(some), run.join, some),
        (3, run.try_out, rng.choice([*Verdict])),
        (3, run.operate, "approve", model, some),
        (5, run.operate, rng.choice(actions), model, some),
        (2, run.upset_target, rng.choice(moods)),
        (1, run.overwrite, model, rng.random() < 0.2, rng.random() < 0.7),
        (1, run.edit_config, model),
        (1, run.lapse),
    ]
    ((_, happen, *arguments),) = rng.choices(weighted, [weight for weight, *_ in weighted])
    happen(*arguments)


@pytest.mark.parametrize("per_segment", [False, True])
@pytest.mark.parametrize(
    ("seed", "mode", "shadow", "approval"),
    [
        (0, "auto", 0, False),
        (2, "auto", 1, False),
        (3, "auto", 1, True),
        (4, "recommend", 0, False),
    ],
)
def test_any_order_of_events_and_crashes(tmp_path, seed, mode, shadow, approval, per_segment):
    rng, run = random.Random(seed), Swapping(tmp_path, mode, shadow, approval, per_segment)
    with closing(run.database):
        for _ in range(3):
            for _ in range(70):
                random_event(run, rng)
                run.check_one_swap_applies_generations_rise_and_a_pin_holds()
            run.come_to_rest()
        assert run.state.generation > 3, "the walk made swaps"


def test_every_phase_has_a_way_out_and_every_event_a_place():
    assert {phase for phase, _ in TRANSITIONS} == {None, *Phase}
    assert {event for _, event in TRANSITIONS} == set(events.SwapEvent.__subclasses__())


@pytest.mark.parametrize("restores", [False, True])
def test_a_target_that_restarts_on_its_old_model_is_noticed_and_put_right(tmp_path, restores):
    run = Swapping(tmp_path, "auto")
    run.swap["restore_target"] = restores
    run.restart()
    run.actions.swap("night")
    run.work(3, None, 0)
    run.world.served = everywhere("day")
    for seconds in (0, 15, 0):
        run.work(3, None, seconds)
    with run.database.read() as tx:
        firing = [alert.rule for alert in alerts.unresolved(tx, "cameras")]
    assert firing == ([] if restores else ["target-differs"])
    if not restores:
        assert run.world.served == everywhere("day")
        run.actions.swap("night")
        run.work(3, None, 0)
    assert (run.world.served, run.state.generation) == (everywhere("night"), 2)
    run.come_to_rest()
    run.database.close()


def test_each_controller_with_stale_weights_makes_way_for_one_with_the_new(tmp_path):
    run, resigned = Swapping(tmp_path, "auto"), []
    stale = {name: Swapper(run.stream, lambda: 0, run.clock) for name in "ab"}
    run.overwrite("day", broken=False, reloads=True)
    for name, seconds in (("a", 0), ("b", 0), ("a", 1), ("a", 30)):
        run.now += timedelta(seconds=seconds)
        stale[name].run(replace(run.leadership, resign=partial(resigned.append, name)))
    assert resigned == ["a", "b", "a"]
    run.work(3, None, 0)
    assert run.state.version == run.world.files["day"]
    run.come_to_rest()
    run.database.close()


@pytest.mark.parametrize("ending", ["failed its probation", "was withdrawn"])
def test_no_segment_joins_a_swap_that(tmp_path, ending):
    run = Swapping(tmp_path, "recommend", shadow=1, per_segment=True)
    run.select("night", Outcome.SWAP, ("door",))
    event, evidence = events.Pinned("ana", ("door",)), Evidence(signature=(1.0,))
    if ending == "failed its probation":
        run.tell(*run.unfinished(), events.ShadowEnded(True, "", evidence))
        run.operate("approve", None, None)
        run.work(3, None, 0)
        event = events.Judged(Verdict.FAILED, "", evidence)
    swap = replace(*run.unfinished(), evidence=replace(evidence, candidates=(Mock(),)))
    at = Situation(run.assignment, run.stream.settings.swap.policy, run.clock())
    assert is_joinable(swap, at.assignment, at.policy, at.now)
    assert not is_joinable(advance(swap, event, at).swap, at.assignment, at.policy, at.now)
    run.database.close()


def test_a_join_that_awaits_approval_ends_when_its_group_fails_its_probation(tmp_path):
    run = Swapping(tmp_path, "recommend", per_segment=True)
    run.select("night", Outcome.SWAP, ("door",))
    run.operate("approve", None, None)
    run.work(3, None, 0)
    run.join(("till",))
    assert [swap.segments for swap in run.unfinished(Phase.APPROVAL)] == [("till",)]
    run.try_out(Verdict.FAILED)
    assert [(s.trigger, s.segments) for s in run.unfinished()] == [(Trigger.ROLLBACK, ("door",))]
    run.database.close()


@pytest.mark.parametrize(("undone_by", "may_return"), [("probation", True), ("operator", False)])
def test_a_rollback_to_another_specialist_keeps_the_way_home_open(tmp_path, undone_by, may_return):
    run = Swapping(tmp_path, "auto")
    for model in ("night", "fog"):
        run.select(model, Outcome.SWAP, None)
        run.work(3, None, 0)
    if undone_by == "probation":
        run.try_out(Verdict.FAILED)
    else:
        run.actions.roll_back()
    run.work(3, None, 0)
    with run.database.read() as tx:
        arrival = swaps.find(tx, run.state.arrival)
    assert (run.state.model, arrival.trigger) == ("night", Trigger.ROLLBACK)
    assert may_return_home(run.stream, run.state.default, arrival, ()) is may_return
    run.database.close()


@pytest.fixture
def retired(tmp_path):
    """The segment `door` had its own model when it was retired."""
    run = Swapping(tmp_path, "auto", per_segment=True)
    run.actions.swap("night", segments=["door"])
    run.work(3, None, 0)
    with run.database.write() as tx:
        forget(tx, "cameras", ["door"])
    with closing(run.database):
        yield run


def test_a_running_worker_gives_a_retired_segment_the_defaults_generation(retired, monkeypatch):
    run = retired
    monkeypatch.setattr(ModelsInUse, "refresh", Mock())
    worker = Worker(run.database, lambda: run.stream, Mock(), Mock(), Mock(), Mock(), run.clock)
    for generation in (2, 0):  # it is swapped to the default, and then leaves the assignment
        release_strays(run.leadership, run.stream, run.clock())
        run.work(3, None, 60)
        assert run.assignment.of("door").generation == generation
        assert worker._adopt().models.generation("door") == generation


def test_a_retired_segments_swap_is_not_tried_again_at_once(retired):
    run = retired
    for mood in ("refusing", "well"):
        run.upset_target(mood)
        release_strays(run.leadership, run.stream, run.clock())
        run.work(3, None, 10)
        assert run.assignment.of("door").model == "night"
    run.work(3, None, 3600)
    release_strays(run.leadership, run.stream, run.clock())
    run.work(3, None, 0)
    assert run.assignment.of("door").model == "day"
