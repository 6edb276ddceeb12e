"""What opening a store checks: that the server will keep the data, and that the data is in this format."""

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.redis.address import Address
from fanin.stores.redis.pool import Pool
from fanin.stores.redis.scripts import Script

FORMAT = 1
MIGRATIONS: dict[int, Script] = {}
"""For each older format, a script that does a bounded part of the upgrade and sets the next format with the last part.

Several processes may run it at once, so it must do nothing unless the format is still its own.
"""


async def check_server(pool: Pool, address: Address) -> None:
    # Managed servers block CONFIG, but not INFO.
    lines = (await pool.call(b"INFO")).decode(errors="replace").splitlines()
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    version = info.get("redis_version", "0")
    if int(version.partition(".")[0]) < 7:
        raise StoreError(f"{address} is version {version}. Upgrade it to Redis 7.0 or later, or to Valkey.")
    if info.get("loading") == "1":
        raise StoreUnavailable(f"{address} is still loading its data.")
    if info.get("role") == "slave":
        raise StoreUnavailable(f"{address} is a replica. Point the URL at its primary.")
    problems = []
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        problems.append(
            f"{address} may evict runs when it is full, since its maxmemory-policy is {policy}. "
            "Run: redis-cli CONFIG SET maxmemory-policy noeviction"
        )
    if not address.volatile and info.get("aof_enabled") != "1" and info.get("connected_slaves", "0") == "0":
        problems.append(
            f"{address} has neither an append-only file nor a replica, so a crash would lose runs. "
            "Add ?volatile=true to the URL to accept that, or run: redis-cli CONFIG SET appendonly yes"
        )
    if problems:
        raise StoreError(
            "\n".join([*problems, "Make the same change in the server's configuration, so that it lasts."])
        )


async def check_format(pool: Pool, address: Address, prefix: bytes, *, create: bool) -> None:
    key = prefix + b"format"
    where = f"under {prefix.decode()} in database {address.db} of {address}"
    while (stored := await pool.call(b"GET", key)) != b"%d" % FORMAT:
        if stored is None and create:
            await pool.call(b"SET", key, FORMAT, b"NX")
        elif stored is None:
            raise StoreError(f"There is no fanin store {where}. Check the URL and the namespace, or start a worker.")
        elif stored.isdigit() and int(stored) > FORMAT:
            raise StoreError(
                f"The store {where} has format {int(stored)}, which is newer than this fanin's ({FORMAT}). "
                "Upgrade fanin."
            )
        elif stored.isdigit() and int(stored) in MIGRATIONS:
            await pool.run(MIGRATIONS[int(stored)], prefix)
        else:
            raise StoreError(f"The keys {where} are not fanin's. Use another namespace.")
