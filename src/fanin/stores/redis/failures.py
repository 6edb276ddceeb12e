"""From redis-py's exceptions to fanin's."""

from redis import exceptions

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.redis.address import Address

FAILURES = (exceptions.RedisError, OSError)
_PASSING = {"BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "NOREPLICAS", "READONLY", "TRYAGAIN"}


def explain(error: Exception, address: Address) -> StoreError:
    """Raise the result outside the `except` block, so that the original, which may quote a password, is not chained."""
    # A server that does not know a command repeats its arguments.
    reason = str(error).partition(", with args")[0].rstrip(".")
    code = getattr(error, "status_code", None)
    match error:
        case exceptions.AuthenticationError():
            return StoreError(f"{address} refused the login. Check the user and password in the URL.")
        case exceptions.OutOfMemoryError():
            return StoreError(
                f"{address} is out of memory, so it refused a write. Delete ended runs with `fanin prune`, "
                "or run: redis-cli CONFIG SET maxmemory BYTES"
            )
        case exceptions.NoPermissionError():
            return StoreError(
                f"{address} denied access: {reason}. The user needs the namespace's keys and channels, as in: "
                "redis-cli ACL SETUSER USER '~{NAMESPACE}:*' '&{NAMESPACE}:*' +@all -@dangerous +info"
            )
        case exceptions.AskError():
            return StoreError(
                f"{address} is a cluster node that does not hold this namespace. Use {reason.split()[-1]}."
            )
        case exceptions.ResponseError() if code not in _PASSING:
            return StoreError(f"{address} refused a request: {reason}.")
        case TimeoutError() | exceptions.TimeoutError():
            return StoreUnavailable(f"{address} did not answer within {address.patience:g} s.")
    return StoreUnavailable(f"{address} is unavailable: {reason}.")
