"""Opening what a command works on. Commands import this module only when they run."""

import getpass
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.config.root import Config, load_config
from monitor.domain.alerts import Alert
from monitor.domain.errors import NotFound
from monitor.store import alerts
from monitor.store.database import Database
from monitor.store.upkeep.migrate import open_database


@contextmanager
def opened(path: Path, *, create: bool = False) -> Iterator[tuple[Config, Database]]:
    """Without `create`, a database that does not exist yet reads as empty, and is not made."""
    config = load_config(path)
    with closing(open_database(config.database.get_secret_value(), create=create)) as database:
        yield config, database


def find_alert(config: Config, database: Database, id: int, stream: str | None) -> Alert:
    with database.read() as tx:
        alert = alerts.find(tx, id) if id < 2**63 else None
    if alert is None or alert.stream not in config.streams or stream not in (None, alert.stream):
        raise NotFound(f"--alert: there is no alert {id}; see `drift-monitor alerts`")
    return alert


def actor() -> str:
    """Whom the audit list names."""
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # a container's user may have no name
        return "command line"
