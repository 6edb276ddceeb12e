"""Fixtures for every test. Servers last the whole session, so tests keep apart by namespace."""

import os
from uuid import uuid4

import pytest

DURABLE_STORES = ["sqlite", "redis", "postgres"]


def _serve(server_type, package, tmp_path_factory):
    if not server_type.available():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"This test needs a server that is not installed. On Debian, run: apt-get install {package}")
    with server_type(tmp_path_factory.mktemp(package)) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    from tests.support.redis_server import RedisServer

    yield from _serve(RedisServer, "redis-server", tmp_path_factory)


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    from tests.support.postgres_server import PostgresServer

    yield from _serve(PostgresServer, "postgresql", tmp_path_factory)


def _url(request):
    match request.param:
        case "memory":
            return "memory://"
        case "sqlite":
            return f"sqlite:///{request.getfixturevalue('tmp_path') / 'fanin.db'}"
        case kind:
            return request.getfixturevalue(f"{kind}_server").url


@pytest.fixture(params=["memory", *DURABLE_STORES])
def store_url(request):
    return _url(request)


@pytest.fixture(params=DURABLE_STORES)
def durable_url(request):
    return _url(request)


@pytest.fixture
def namespace():
    return f"test_{uuid4().hex[:16]}"
