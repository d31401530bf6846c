import pytest

from monitor.store.upkeep.migrate import open_database
from tests.support.history import client_of, context_of, register


@pytest.fixture
def database(database_url):
    """Each of the two databases, after the stream's first run."""
    database = open_database(database_url)
    register(database)
    yield database
    database.close()


@pytest.fixture
def client(database):
    with client_of(context_of(database)) as client:
        yield client


@pytest.fixture
def sqlite():
    """For tests in which the database plays no part."""
    database = open_database("sqlite://")
    register(database)
    yield database
    database.close()
