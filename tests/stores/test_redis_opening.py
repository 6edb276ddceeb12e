"""Which Redis servers and URLs are accepted, and what is said about the others."""

import subprocess
import traceback

import pytest

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.redis import RedisStore, checks
from fanin.stores.redis.scripts import Script
from tests.support.batches import Sender, eventually, new_run, stored
from tests.support.redis_server import RedisServer

pytestmark = pytest.mark.usefixtures("redis_server")
SECRET = "s3cr3t"


async def refusal(url, namespace="fanin", **options):
    with pytest.raises(StoreError) as caught:
        await RedisStore(url, namespace).open(**options)
    return caught.value


def assert_hides_secret(error):
    assert error.__cause__ is None
    assert error.__context__ is None
    assert SECRET not in "".join(traceback.format_exception(error))


@pytest.fixture
def certificate(tmp_path):
    paths = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=fanin"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1]]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    return paths


async def test_tls_and_a_password_carry_commits_and_notices(opened, tmp_path, certificate):
    with RedisServer(tmp_path, tls=certificate, password="p@ss/w#rd?%") as server:
        store, heard = await opened(RedisStore(server.url, "fanin")), []

        async def notices():
            return heard

        await store.listen(heard.append)
        await Sender(store).commit(creates=[new_run("r")], notices=["hello"])
        assert (await stored(store, "r")).chunks == [b"first"]
        assert await eventually(notices) == ["hello"]
        await store.close()


async def test_an_untrusted_certificate_is_refused(tmp_path, certificate):
    with RedisServer(tmp_path, tls=certificate, password=SECRET) as server:
        error = await refusal(server.url.partition("?")[0])
        assert "certificate verify failed" in str(error)
        assert_hides_secret(error)
        assert "does not exist" in str(await refusal(server.url + ".missing"))


@pytest.mark.parametrize("login", ["", f":{SECRET}@", f"nobody:{SECRET}@"])
async def test_a_wrong_password_is_final_and_never_shown(tmp_path, login):
    with RedisServer(tmp_path, password="right") as server:
        error = await refusal(f"redis://{login}127.0.0.1:{server.port}")
    assert type(error) is StoreError
    assert "Check the user and password" in str(error)
    assert_hides_secret(error)


async def test_a_server_that_quotes_the_password_is_not_repeated(tmp_path):
    with RedisServer(tmp_path, rename_command=("AUTH", "")) as server:
        error = await refusal(f"redis://:{SECRET}@127.0.0.1:{server.port}")
    assert "unknown command" in str(error)
    assert_hides_secret(error)


async def test_a_stopped_server_is_named_without_the_password(tmp_path):
    with RedisServer(tmp_path, password=SECRET) as server:
        pass
    error = await refusal(server.url)
    assert type(error) is StoreUnavailable
    assert f"127.0.0.1:{server.port}" in str(error)
    assert_hides_secret(error)


@pytest.mark.parametrize(
    "rest",
    [
        f":{SECRET}/x@127.0.0.1",
        f":1/{SECRET}@127.0.0.1",
        f":1?{SECRET}@127.0.0.1",
        f":1#{SECRET}@127.0.0.1",
        f":[{SECRET}]@127.0.0.1:port",
        "127.0.0.1/first",
        "127.0.0.1?volatile=maybe",
        "127.0.0.1?socket_timeout=0",
        "127.0.0.1?retry_on_timeout=true",
        "127.0.0.1?ssl_cert_reqs=none",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(rest):
    with pytest.raises(StoreError, match="malformed") as caught:
        RedisStore(f"redis://{rest}", "fanin")
    assert_hides_secret(caught.value)


async def test_a_server_that_may_evict_is_refused_even_if_volatile(tmp_path):
    with RedisServer(tmp_path, maxmemory_policy="allkeys-lru") as server, server.client() as admin:
        assert "CONFIG SET maxmemory-policy noeviction" in str(await refusal(server.url + "?volatile=true"))
        assert admin.dbsize() == 0


async def test_a_managed_server_with_no_config_command_is_accepted(opened, tmp_path):
    with RedisServer(tmp_path, maxmemory_policy="volatile-lru", rename_command=("CONFIG", "")) as server:
        assert await (await opened(RedisStore(server.url, "fanin"))).counts() == {}


async def test_a_server_that_keeps_nothing_needs_volatile(opened, tmp_path):
    with RedisServer(tmp_path, appendonly="no") as server:
        message = str(await refusal(server.url))
        assert "CONFIG SET appendonly yes" in message
        assert "?volatile=true" in message
        await opened(RedisStore(server.url + "?volatile=true", "fanin"))


async def test_a_replica_stands_in_for_the_append_only_file_but_not_for_its_primary(opened, tmp_path):
    with (
        RedisServer(tmp_path / "primary", appendonly="no", repl_diskless_sync_delay=0) as primary,
        RedisServer(tmp_path / "replica", replicaof=("127.0.0.1", primary.port)) as replica,
        primary.client() as admin,
    ):

        async def attached():
            return admin.info("replication")["connected_slaves"]

        await eventually(attached)
        await opened(RedisStore(primary.url, "fanin"))
        assert type(await refusal(replica.url)) is StoreUnavailable


@pytest.mark.parametrize(("format", "advice"), [(b"2", "Upgrade fanin"), (b"json", "another namespace")])
async def test_an_unknown_format_is_refused_untouched(redis_server, namespace, format, advice):
    key = f"{{{namespace}}}:format".encode()
    with redis_server.client() as admin:
        admin.set(key, format)
        assert advice in str(await refusal(redis_server.url, namespace))
        assert admin.keys(f"*{namespace}*") == [key]
        assert admin.get(key) == format


async def test_an_older_format_is_migrated(opened, redis_server, namespace, monkeypatch):
    class Upgrade(Script):
        def __init__(self):
            self.source, self.digest = b"redis.call('INCR', KEYS[1] .. 'format')", b"0" * 40

    await opened(RedisStore(redis_server.url, namespace))
    monkeypatch.setattr(checks, "FORMAT", 3)
    monkeypatch.setattr(checks, "MIGRATIONS", {1: Upgrade(), 2: Upgrade()})
    await opened(RedisStore(redis_server.url, namespace))
    with redis_server.client() as admin:
        assert admin.get(f"{{{namespace}}}:format") == b"3"


async def test_looking_for_a_store_creates_nothing(redis_server, namespace):
    assert "no fanin store" in str(await refusal(redis_server.url, namespace, create=False))
    with redis_server.client() as admin:
        assert admin.keys(f"*{namespace}*") == []


async def test_a_user_needs_only_the_namespace_and_is_refused_whole_without_its_channel(opened, tmp_path):
    with RedisServer(tmp_path) as server, server.client() as admin:
        admin.execute_command("ACL SETUSER", "app", "on", ">pw", "~{fanin}:*", "+@all", "-@dangerous", "+info")
        store = await opened(RedisStore(f"redis://app:pw@127.0.0.1:{server.port}", "fanin"))
        client = Sender(store)
        with pytest.raises(StoreError, match="ACL SETUSER"):
            await client.commit(creates=[new_run("r")], notices=["hello"])
        assert await stored(store, "r") is None
        admin.execute_command("ACL SETUSER", "app", "&{fanin}:*")
        await client.repeat()
        assert await stored(store, "r")
