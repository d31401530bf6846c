"""The demo from start to finish."""

import itertools
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from monitor.demo import story
from monitor.demo.cameras import BATCH, Cameras
from monitor.demo.daemon import USUAL_PORT, ChildDaemon, free_port
from monitor.demo.narrator import Narrator
from monitor.demo.stage import Round, Stage
from monitor.domain.errors import UsageError

_CLEAN_ROUNDS = 5
_MENDED_ROUNDS = 4
_MOST_SHIFTED_ROUNDS = 120
_ENCORE = ("fog", "clean", "night", "clean", "noise", "negative", "clean")
_REMARKS = {"night": "the zoo has a model for these", "negative": "no model fits these"}
_ENCORE_ROUNDS = 20


def run_demo(folder: Path | None, serve: bool) -> None:
    """Play the story in `folder`, which must be empty or new, or else in a temporary one.

    With `serve`, go on until interrupted. Raises `MonitorError` if the story does not happen.
    """
    narrator = Narrator(Console(highlight=False))
    with _signals_as_interrupts(), _workplace(folder) as place:
        _train(place / "zoo", narrator)
        daemon = ChildDaemon(place, free_port(USUAL_PORT if serve else 0))
        with _started(daemon, narrator) as stage:
            acts = story.acts(_play(stage, narrator))
            narrator.heading("4. The result", "read back from the daemon's database")
            narrator.summary(acts)
            if serve:
                with suppress(KeyboardInterrupt):
                    narrator.dashboard(daemon.url)
                    _encore(stage, narrator)


def _train(folder: Path, narrator: Narrator) -> None:
    narrator.heading("1. Train a zoo", "three small networks, on Zalando's Fashion-MNIST")
    with narrator.console.status("Training"):
        from monitor.demo.training import MODELS, train_zoo  # torch takes seconds to import

        train_zoo(
            folder,
            references=True,
            trained=lambda name, accuracy: narrator.trained(name, MODELS[name], accuracy),
        )


@contextmanager
def _started(daemon: ChildDaemon, narrator: Narrator) -> Iterator[Stage]:
    narrator.heading("2. Start the daemon", "drift-monitor run, with swap.mode: auto")
    with ExitStack() as stack:
        stage = stack.enter_context(closing(Stage(daemon, Cameras(daemon.spool), round_seconds=1)))
        with narrator.console.status("Starting"):
            stack.enter_context(daemon)
        narrator.done("watching a folder, with ", (story.HOME, "cyan"), " as the active model")
        with narrator.console.status("Calibrating"):
            stage.await_baselines()
        narrator.done("each model calibrated on known-good images")
        yield stage


def _play(stage: Stage, narrator: Narrator) -> list[Round]:
    detail = f"three cameras, {BATCH} held-out images a window; alert above {stage.limit}"
    narrator.heading("3. Stream images", detail)
    narrator.columns()
    clean = stage.play("clean", _CLEAN_ROUNDS)
    rounds = []
    for played in itertools.chain(clean, stage.play(story.SHIFT, _MOST_SHIFTED_ROUNDS)):
        narrator.scores(played, story.HOME, stage.limit)
        narrator.alarms(played)
        for model in {window.origin.model for window in played.windows} - {story.HOME}:
            narrator.scores(played, model, stage.limit)
        narrator.recoveries(played)
        rounds.append(played)
        if sum(not each.under(story.HOME) for each in rounds) == _MENDED_ROUNDS:
            break
    return rounds


def _encore(stage: Stage, narrator: Narrator) -> None:
    for shift in itertools.cycle(_ENCORE):
        narrator.heading(f"Now: {shift}", _REMARKS.get(shift, ""))
        for played in stage.play(shift, _ENCORE_ROUNDS):
            narrator.alarms(played)
            narrator.recoveries(played)


@contextmanager
def _workplace(folder: Path | None) -> Iterator[Path]:
    if folder is None:
        with TemporaryDirectory(prefix="drift-monitor-demo-") as temporary:
            yield Path(temporary)
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty; name a new folder for the demo")
    except OSError as error:
        raise UsageError(f"{folder} cannot hold the demo: {error.strerror}") from error
    yield folder.resolve()


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """Whatever stops the demo also stops its daemon and removes its temporary folder."""
    stops = (signal.SIGTERM, signal.SIGHUP)
    before = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
