"""One request to the API, with its path, query and body read strictly."""

import asyncio
import codecs
import re
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import unquote

import msgspec
from starlette.requests import Request

from fanin import EncodingError, InvalidInput, Run, RunState
from fanin.web.connection import Backend
from fanin.web.problems import Problem, invalid

_DISCARD_FOR = 0.5
_FIELD = re.compile(r"field `(.*)`$|at `\$\.(\w+)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Call:
    request: Request
    backend: Backend
    max_body: int

    def path(self, name: str) -> str:
        """The query may stand in for the path, where proxies undo `%2F` and clients resolve `..`."""
        return self.request.query_params.get(name) or unquote(self.request.path_params[name])

    def allow(self, options: Collection[str]) -> None:
        """A misspelt filter would otherwise give a plausible wrong answer."""
        for name in self.request.query_params:
            if name not in options and name not in self.request.path_params:
                raise invalid(name[:100], f"no such parameter. This route takes {', '.join(options) or 'none'}.")

    def text(self, name: str) -> str | None:
        return self.request.query_params.get(name) or None

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        if (text := self.text(name)) is not None and text not in choices:
            raise invalid(name, f"must be one of {', '.join(choices)}, not {text!r:.80}.")
        return text

    def flag(self, name: str, *, default: bool) -> bool:
        return (text := self.choice(name, ("true", "false"))) == "true" or (default and text is None)

    def number(self, name: str, default: int, least: int, most: int) -> int:
        return default if (text := self.text(name)) is None else whole_number(name, text, least, most)

    async def run(self) -> Run:
        return await self.backend.engine.get(self.path("id"))

    async def state(self, *, fresh: bool = False) -> RunState:
        return await self.backend.readings.state(self.path("id"), fresh=fresh)

    async def body[T: msgspec.Struct](self, form: type[T]) -> T:
        """No body at all reads as `{}`."""
        data = (await self._bytes()).removeprefix(codecs.BOM_UTF8).strip()
        try:
            return msgspec.json.decode(data or b"{}", type=form)
        except msgspec.ValidationError as error:
            found = _FIELD.search(str(error))
            raise invalid((found[1] or found[2] or "body")[:100] if found else "body", f"{error!s:.300}") from None
        except ValueError as error:
            raise invalid("body", f"must be a JSON object in UTF-8 ({error}).") from None
        except RecursionError:
            raise invalid("body", "is nested too deeply. Flatten it.") from None

    async def _bytes(self) -> bytes:
        declared, chunks = self.request.headers.get("content-length", ""), self.request.stream()
        if not (declared.isdecimal() and float(declared) > self.max_body):
            data = bytearray()
            async for chunk in chunks:
                data += chunk
                if len(data) > self.max_body:
                    break
            else:
                return bytes(data)
        if "expect" not in self.request.headers:
            await _discard(chunks)
        raise Problem(413, "too_large", f"body: is over the limit of {self.max_body:,} bytes.", "body")


async def _discard(chunks: AsyncIterator[bytes]) -> None:
    """A client that is still sending when the connection closes sees a broken pipe, and not the refusal."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_DISCARD_FOR):
            async for _ in chunks:
                pass


def whole_number(name: str, text: str, least: int, most: int) -> int:
    if not (text.isdecimal() and len(text) < 16 and least <= int(text) <= most):
        raise invalid(name, f"must be a whole number from {least:,} to {most:,}, not {text!r:.80}.")
    return int(text)


@contextmanager
def about(field: str, **others: str) -> Iterator[None]:
    """Name the field that the engine refuses: one of `others` if its pattern matches the message, else `field`."""
    try:
        yield
    except (InvalidInput, EncodingError) as error:
        blamed = next((name for name, pattern in others.items() if re.match(pattern, str(error))), field)
        raise invalid(blamed, str(error)) from None
