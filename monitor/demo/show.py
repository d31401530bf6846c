"""The demo from start to finish."""

import itertools
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from monitor.demo import story
from monitor.demo.cameras import BATCH, NAMES, Cameras
from monitor.demo.daemon import USUAL_PORT, ChildDaemon, free_port
from monitor.demo.narrator import Narrator
from monitor.demo.stage import Round, Stage
from monitor.demo.training import train_zoo
from monitor.domain.errors import UsageError

_CLEAN_ROUNDS = 5
_HEALED_ROUNDS = 4
_MOST_SHIFTED_ROUNDS = 120
_ENCORE: tuple[tuple[str, dict[str, str]], ...] = (
    (f"{story.CAMERA} is repaired, and gets the first model back", {}),
    ("fog for all, who share one new model", dict.fromkeys(NAMES, "fog")),
    ("the fog lifts", {}),
    ("door freezes, which no model can make up for", {"door": "frozen"}),
    ("door is repaired", {}),
    (f"{story.CAMERA} is murky again, and its model is still there", {story.CAMERA: story.SHIFT}),
)
_ENCORE_ROUNDS = 40


def run_demo(folder: Path | None, serve: bool) -> None:
    """Play the story in `folder`, which must be empty or new, or else in a temporary one.

    With `serve`, go on until interrupted. Raises `MonitorError` if the story does not happen.
    """
    narrator = Narrator(Console(highlight=False))
    with _signals_as_interrupts(), _workplace(folder) as place:
        _train(place / "zoo", narrator)
        daemon = ChildDaemon(place, free_port(USUAL_PORT if serve else 0))
        with _started(daemon, narrator) as stage:
            fates = story.fates(_play(stage, narrator))
            narrator.heading("4. The result", "true accuracy, by labels that the daemon never saw")
            narrator.summary(fates)
            if serve:
                with suppress(KeyboardInterrupt):
                    narrator.dashboard(daemon.url)
                    _encore(stage, narrator)


def _train(folder: Path, narrator: Narrator) -> None:
    narrator.heading("1. Train a model", "one small network, on Zalando's Fashion-MNIST")
    with narrator.console.status("Training"):
        train_zoo(folder, [story.HOME], references=True, trained=narrator.trained)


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
        narrator.done("calibrated on known-good images")
        yield stage


def _play(stage: Stage, narrator: Narrator) -> list[Round]:
    detail = f"each camera's drift and true accuracy, on {BATCH} held-out images a line"
    narrator.heading("3. Stream images", detail)
    rounds = list(_told(stage.play({}, _CLEAN_ROUNDS), stage, narrator))
    narrator.aside(f"{story.CAMERA} goes dark and blurry")
    shifted = stage.play({story.CAMERA: story.SHIFT}, _MOST_SHIFTED_ROUNDS)
    for played in _told(shifted, stage, narrator):
        rounds.append(played)
        if sum(map(story.is_healed, rounds)) == _HEALED_ROUNDS:
            break
    return rounds


def _told(rounds: Iterator[Round], stage: Stage, narrator: Narrator) -> Iterator[Round]:
    for played in rounds:
        narrator.swaps(played)
        narrator.scores(played, stage.limit)
        narrator.alerts(played)
        yield played


def _encore(stage: Stage, narrator: Narrator) -> None:
    for title, shifts in itertools.cycle(_ENCORE):
        narrator.heading("Now:", title)
        for played in stage.play(shifts, _ENCORE_ROUNDS):
            narrator.swaps(played)
            narrator.alerts(played)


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
