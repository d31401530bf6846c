from contextlib import closing

from monitor.config.root import load_config
from monitor.daemon.assembly import open_stream
from monitor.runtime.reread import reread
from monitor.store import windows
from monitor.store.upkeep.migrate import open_database


def readable_again(site):
    """For each stored window, in the order stored, how many of its inputs can be read again."""
    config = load_config(site.config)
    with closing(open_database(f"sqlite:///{site.folder / 'monitor.db'}")) as database:
        stream = open_stream(config, database, "cameras")
        with database.read() as tx:
            stored = sorted(windows.by_id(tx, range(100)), key=lambda window: window.id)
        return [reread(stream, [window], 1000).samples for window in stored]
