"""The record of what operators did."""

from datetime import datetime
from typing import Any

from monitor.store.database import Transaction
from monitor.store.schema.tables import actions


def record(
    tx: Transaction, stream: str, actor: str, action: str, now: datetime, **arguments: Any
) -> None:
    row = {"stream": stream, "time": now, "actor": actor, "action": action, "arguments": arguments}
    tx.execute(actions.insert().values(row))
