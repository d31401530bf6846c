"""Real services, and settings shared by all tests."""

import os

# Before numpy and torch load. Children inherit these, and parallel tests do not fight for cores.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

from unittest import mock

import hypothesis
import pytest

from tests.store import recorded_schema
from tests.support.kafka import Kafka
from tests.support.postgres import Postgres
from tests.support.requirements import Missing, require

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def _migrate_once():
    with mock.patch("monitor.store.upkeep.migrate.command", recorded_schema):
        yield


def _serve(service):
    try:
        server = service()
    except Missing as error:
        require(False, str(error))
    with server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    """One broker per test process. A test that stops it must start it again."""
    yield from _serve(Kafka)


@pytest.fixture(scope="session")
def postgres():
    """One server per test process. A test that stops it must start it again."""
    yield from _serve(Postgres)


@pytest.fixture
def postgres_url(postgres):
    postgres.start()
    url = postgres.create_database()
    yield url
    postgres.start()
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'monitor.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def site(tmp_path):
    from tests.support.site import Site  # slow to import, and most tests do without it

    with Site(tmp_path) as site:
        yield site
