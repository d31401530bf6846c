"""Opening what a command works on. Commands import this module only when they run."""

import getpass
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.config.root import Config, load_config
from monitor.store.database import Database
from monitor.store.upkeep.migrate import open_database


@contextmanager
def opened(path: Path, *, create: bool = False) -> Iterator[tuple[Config, Database]]:
    """Without `create`, a database that does not exist yet reads as empty, and is not made."""
    config = load_config(path)
    with closing(open_database(config.database.get_secret_value(), create=create)) as database:
        yield config, database


def actor() -> str:
    """Whom the audit list names."""
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # a container's user may have no name
        return "command line"
