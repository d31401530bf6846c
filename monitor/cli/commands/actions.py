"""Commands by which an operator steps in. The running daemon carries them out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from monitor.cli.options import CONFIG, ConfigFile, StreamName
from monitor.cli.times import parse_time

if TYPE_CHECKING:
    from monitor.controller.swapping.actions import Actions
    from monitor.domain.swaps import Swap

Generation = Annotated[
    int | None, Option(min=0, help="Refuse unless `status` still shows this generation.")
]
OnlySegments = Annotated[
    list[str] | None,
    Option("--segment", help="Only for this segment; needs swap.per_segment. May be repeated."),
]


def select(
    segments: OnlySegments = None,
    stream: StreamName = None,
    generation: Generation = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Score the zoo on the newest windows now, whether or not a rule fires."""
    with _actions(config, stream) as actions:
        actions.select_now(generation, segments)
        print("Selection is requested. `drift-monitor swaps` will show the decision.")


def approve(
    swap_id: Annotated[int, Argument(metavar="ID", min=1, max=2**62, help="As `swaps` shows it.")],
    stream: StreamName = None,
    generation: Generation = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Approve a recommended or pending swap."""
    with _actions(config, stream, swap_id) as actions:
        _report(actions.approve(swap_id, generation))


def swap(
    model: Annotated[str, Argument(help="A zoo model.")],
    segments: OnlySegments = None,
    stream: StreamName = None,
    generation: Generation = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Make a model the active one."""
    with _actions(config, stream) as actions:
        _report(actions.swap(model, generation, segments))


def rollback(
    segments: OnlySegments = None,
    stream: StreamName = None,
    generation: Generation = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Undo the last swap, and quarantine its model."""
    with _actions(config, stream) as actions:
        _report(actions.roll_back(generation, segments))


def pin(
    model: Annotated[str | None, Argument(help="By default, the active model.")] = None,
    segments: OnlySegments = None,
    stream: StreamName = None,
    generation: Generation = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Keep a model active until `unpin`. Alerts go on."""
    with _actions(config, stream) as actions:
        if pending := actions.pin(model, generation, segments):
            _report(pending)
        print(f"{_subject(actions, segments)} pinned.")


def unpin(
    segments: OnlySegments = None,
    stream: StreamName = None,
    generation: Generation = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Allow swaps again."""
    with _actions(config, stream) as actions:
        actions.unpin(generation, segments)
        print(f"{_subject(actions, segments)} not pinned.")


def silence(
    rule: Annotated[str, Argument(help="A rule, or a built-in alert.")],
    until: Annotated[str, Option(help="A time, or a duration like 2h. `now` lifts a silence.")],
    segment: Annotated[str, Option(help="Only this segment's alerts.")] = "",
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Stop a rule's notifications for a while. Its alerts are still recorded, and still select."""
    from monitor.controller.alerting import silences

    with _actions(config, stream) as actions:
        now = actions.clock()
        end = parse_time("--until", until, now, ahead=True)
        silences.silence(actions, rule, end, segment)
        what = f"{rule}, on {segment}," if segment else rule
        print(
            f"{what} is " + (f"silenced until {end:%F %R} UTC." if end > now else "not silenced.")
        )


def retire(
    segments: Annotated[list[str], Argument(metavar="SEGMENT...", help="Those that have gone.")],
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
) -> None:
    """End the alerts of segments that send no more, and stop expecting them."""
    from monitor.controller.alerting.segments import retire

    with _actions(config, stream) as actions:
        retire(actions, segments)
        print("Retired. A segment comes back if it sends again.")


@contextmanager
def _actions(path: Path, stream: str | None, swap_id: int = 0) -> "Iterator[Actions]":
    from monitor.cli.opening import actor, opened
    from monitor.config.root import load_zoo_manifest
    from monitor.controller.swapping.actions import Actions
    from monitor.runtime.entries import StoredEntries
    from monitor.runtime.lease import CONTROLLER
    from monitor.store import leases, swaps

    with opened(path) as (config, database):
        with database.read() as tx:
            named, controller = swaps.find(tx, swap_id), leases.holder(tx, CONTROLLER)
        name = config.one_stream(stream or (named.stream if named else None))
        settings = config.streams[name]
        models = StoredEntries(database, name, settings, load_zoo_manifest(name, settings))
        yield Actions(database, name, settings, actor(), models=models)
    if controller is None:
        print("No daemon is running, so this takes effect at the next `drift-monitor run`.")


def _subject(actions: "Actions", segments: list[str] | None) -> str:
    names = segments or [actions.stream]
    return f"{', '.join(names)} {'is' if len(names) == 1 else 'are'}"


def _report(pending: "Swap") -> None:
    from monitor.swaps.outlook import for_whom

    change = f"from {pending.from_model} to {pending.to_model}{for_whom(pending)}"
    print(f"Swap {pending.id} {change} is pending.")
