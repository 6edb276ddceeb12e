"""Options that several commands share, and how their values are read."""

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

from cyclopts import Group, Parameter, Token

import fanin
from fanin.cli.loading import Target, engine_options, workflows_in

if TYPE_CHECKING:
    from fanin import Engine

DEFAULT_STORE = "fanin.db"
DEFAULT_NAMESPACE = "fanin"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = re.compile(r"(\d+(?:\.\d*)?|\.\d+) ?(?:(ms|[smhdw])(?:ec(?:ond)?|in(?:ute)?|our|ay|eek)?s? ?|$)")


def _seconds(_: object, tokens: Sequence[Token]) -> float:
    text = tokens[0].value
    if not text or len(text) > 40 or _AMOUNT.sub("", text):
        raise ValueError("Give a number of seconds, or a duration such as 90s, 15m, 1h30m or 7d.")
    return sum(float(number) * _UNITS[unit or "s"] for number, unit in _AMOUNT.findall(text))


def _age(kind: object, tokens: Sequence[Token]) -> float:
    """Whoever writes 30 here may well mean days, and would lose runs."""
    if (seconds := _seconds(kind, tokens)) and not tokens[0].value.rstrip()[-1].isalpha():
        raise ValueError("This deletes runs, so give the unit too, as in 30d, 12h or 90s.")
    return seconds


DURATION = Parameter(converter=_seconds, metavar="DURATION")
AGE = Parameter(converter=_age, metavar="DURATION")
JSON_VALUE = Parameter(metavar="JSON|@FILE|-")

Json = Annotated[bool, Parameter(name="--json", help="Print only JSON on standard output.")]
Input = Annotated[
    str | None, JSON_VALUE, Parameter(alias="-i", help="The run's input: JSON, @FILE, or - for standard input.")
]
Delay = Annotated[float | None, DURATION, Parameter(help="Start this much later, such as 90s or 2h.")]
Concurrency = Annotated[int | None, Parameter(alias="-c", metavar="N", help="The most steps to run at once.")]
Priority = Annotated[int, Parameter(metavar="N", help="Higher goes first where slots or limits are short.")]
Files = Annotated[
    list[str], Parameter(metavar="FILE", help="FILE.py or a module. Add :NAME to take only one of its workflows.")
]
WorkflowFilter = Annotated[str | None, Parameter(alias="-w", metavar="NAME", help="Only runs of this workflow.")]
Status = Literal["running", "completed", "failed", "cancelled"]


@Parameter(name="*", group=Group("Store", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Store:
    store: Annotated[str, Parameter(env_var="FANIN_STORE", metavar="URL")] = DEFAULT_STORE
    """A sqlite:///, redis:// or postgresql:// URL, or the path of a SQLite file."""
    namespace: Annotated[str, Parameter(env_var="FANIN_NAMESPACE", metavar="NAME")] = DEFAULT_NAMESPACE
    """Keeps applications apart in one store."""

    @property
    def url(self) -> str:
        # What looks like a mistyped URL must be refused as one, not become the name of a new file.
        is_url = re.search(r"^[\w+.-]{2,}:|://|:.*@|password=|^(redis|postgres|sqlite)\w*//", self.store)
        return self.store if is_url else f"sqlite:///{self.store}"

    @property
    def is_private(self) -> bool:
        """Whether it ends with this process, and no other can reach it."""
        return self.url.startswith("memory:")

    @property
    def is_given(self) -> bool:
        """Whether it differs from what a command with no options would use."""
        return self != Store.from_environment()

    @classmethod
    def from_environment(cls) -> Store:
        return cls(
            store=os.environ.get("FANIN_STORE", DEFAULT_STORE),
            namespace=os.environ.get("FANIN_NAMESPACE", DEFAULT_NAMESPACE),
        )

    def engine(self, **options: Any) -> Engine:
        return fanin.Engine(self.url, namespace=self.namespace, **options)

    def client(self) -> Engine:
        """An engine that runs nothing, and never creates a store."""
        return self.engine(worker=False, create=False)

    def own_engine(self, target: Target, concurrency: int | None, *, create: bool = True) -> Engine:
        """It works on its own runs alone. It knows the file's other workflows, which steps may start by name."""
        options = engine_options([target]) | ({} if concurrency is None else {"concurrency": concurrency})
        return self.engine(
            workflows=workflows_in([target], valid_siblings=True), worker="own", create=create, **options
        )


DEFAULT = Store()


def read_json(argument: str | None, what: str) -> Any:
    """The value of JSON text, of the file after `@`, or for `-` of standard input."""
    if argument is None:
        return None
    source: str | bytes = argument
    hint = ""
    try:
        if argument == "-":
            what, source = f"{what} on standard input", sys.stdin.buffer.read()
        elif argument.startswith("@"):
            what = f'{what} in "{argument[1:]}"'
            source = Path(os.path.expanduser(argument[1:])).read_bytes()  # noqa: PTH111  The method can raise.
        else:
            hint = """ Write an object as '{"day": 5}', text as '"yes"' and a file as @PATH."""
        return json.loads(source, parse_constant=_refuse_constant)
    except OSError as error:
        raise fanin.InvalidInput(f"{what} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise fanin.InvalidInput(f"{what} is not Unicode text at byte {error.start:,}. Save it as UTF-8.") from None
    except RecursionError:
        raise fanin.InvalidInput(f"{what} is nested too deeply.") from None
    except ValueError as error:
        raise fanin.InvalidInput(f"{what} is not valid JSON: {error}.{hint}") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
