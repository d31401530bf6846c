"""Building each test's new database from the statements that the first one's migrations ran.

Alembic takes far longer to load and compile the migrations than the database takes to run them.
"""

import sqlalchemy as sa
from alembic import command

_recorded = {}


def upgrade(config, revision):
    """As Alembic's, which still runs for every database that has tables."""
    connection = config.attributes["connection"]
    key = connection.dialect.name, revision
    if sa.inspect(connection).get_table_names():
        command.upgrade(config, revision)
    elif key in _recorded:
        for statement, parameters in _recorded[key]:
            connection.exec_driver_sql(statement, parameters)
    else:
        _recorded[key] = _statements_of(connection, lambda: command.upgrade(config, revision))


def _statements_of(connection, work):
    statements = []

    def note(connection, cursor, statement, parameters, context, many):
        if not statement.lstrip().startswith(("SELECT", "PRAGMA")):
            statements.append((statement, parameters))

    sa.event.listen(connection, "before_cursor_execute", note)
    try:
        work()
    finally:
        sa.event.remove(connection, "before_cursor_execute", note)
    return statements
