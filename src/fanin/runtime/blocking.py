"""The check that comes before any call that starts an event loop of its own."""

from asyncio import get_running_loop

from fanin.errors import FaninError


def refuse_inside_loop(owner: str, refusal: type[FaninError] = FaninError) -> None:
    """`owner` is what the user called `run_sync` on."""
    try:
        get_running_loop()
    except RuntimeError:
        return
    raise refusal(f"{owner}.run_sync() was called while an event loop is running. Use `await {owner}.run()` here.")
