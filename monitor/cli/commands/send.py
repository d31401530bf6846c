"""Commands that send something: records, or a test message."""

from contextlib import closing
from typing import Annotated

from typer import Argument, Option

from monitor.cli.options import CONFIG, ConfigFile, Files, StreamName
from monitor.cli.output import progress_bar
from monitor.domain.errors import MonitorError, NotFound, Unavailable, UsageError


def send(
    files: Files,
    segment: Annotated[
        str | None, Option(help="The records' segment. By default, their subfolders.")
    ] = None,
    record_id: Annotated[str | None, Option("--id", help="One record's id, for labels.")] = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Publish files to a stream's source. One too large for a record is split."""
    from monitor.config.root import load_config
    from monitor.records.naming import folder_segment
    from monitor.sources.files import expand, split_records
    from monitor.sources.senders import open_sender

    settings = load_config(config)
    name = settings.one_stream(stream)
    source, decoding = settings.streams[name].source, settings.streams[name].records
    paths = [(given, path) for given in files for path in expand([given])]
    if record_id and (len(paths) > 1 or paths[0][1].stat().st_size > decoding.max_size):
        raise UsageError("--id names one record, so give one file that fits in a record")
    sent = 0
    with (
        closing(open_sender(source, decoding)) as sender,
        progress_bar("Sending", len(paths)) as advance,
    ):
        for given, path in paths:
            own = folder_segment(path.relative_to(given), decoding) if segment is None else segment
            # Labels count the samples of one record, so a record with an id stays whole.
            values = (
                [path.read_bytes()]
                if record_id
                else split_records(path, decoding.max_size, decoding)
            )
            for value in values:
                sender.send(value, name=path.name, segment=own or None, id=record_id)
                sent += 1
            advance(1)
        sender.flush()
    print(f"Sent {sent:,} record{'s' * (sent != 1)} to {name}.")


def notify_test(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="By default, all.")
    ] = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Send a test message to notifiers, and say which took it."""
    from monitor.config.loading import suggest
    from monitor.config.root import load_config
    from monitor.controller.notifying.messages import trial_message
    from monitor.daemon.assembly import open_notifier
    from monitor.runtime.clock import utc_now

    settings = load_config(config)
    if not settings.notifiers:
        raise UsageError(f"{config}: there are no notifiers to test")
    for name in set(names or ()) - settings.notifiers.keys():
        raise NotFound(f"no notifier is called {name}; {suggest(name, settings.notifiers)}")
    failures = []
    for name in names or settings.notifiers:
        with closing(open_notifier(settings, name)) as receiver:
            try:
                receiver.send(trial_message(next(iter(settings.streams)), utc_now()))
                print(f"{name}: delivered")
            except Unavailable as error:
                failures.append(f"{name}: {error}")
    if failures:
        raise MonitorError("\n".join(failures))
