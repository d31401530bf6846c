"""Draft the next revision from `monitor/store/tables.py`: `python migrations/new.py MESSAGE`."""

import sys

from alembic import command
from alembic.script import ScriptDirectory

from monitor.store.database import Database
from monitor.store.upkeep.migrate import alembic_config

if __name__ == "__main__":
    with Database("sqlite://").write() as tx:
        config = alembic_config(tx)
        command.upgrade(config, "head")
        number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
        command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{number:04}")
