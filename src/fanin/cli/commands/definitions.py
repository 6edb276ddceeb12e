"""`fanin check` and `fanin graph`, which run nothing and need no store."""

import asyncio
from typing import Annotated, Literal

from cyclopts import Parameter

import fanin
from fanin import DefinitionError
from fanin.cli import streams
from fanin.cli.lines import line, say
from fanin.cli.loading import engine_options, load, workflows_in
from fanin.cli.options import Files, Json
from fanin.cli.views.graph import outline, size


def check(files: Files, /, *, json: Json = False) -> None:
    """Validate workflows without running them, and list every problem at once."""
    output = streams.reserve_stdout()
    targets = [load(file) for file in files]
    workflows, problems = workflows_in(targets), []
    for workflow in workflows:
        try:
            workflow.validate()
        except DefinitionError as error:
            problems.append(str(error))
    if problems:
        raise DefinitionError("\n".join(problems))

    async def register() -> None:
        """Chains, clashing names and types that cannot be stored show only when workflows meet in a store."""
        every = workflows_in(targets, valid_siblings=True)
        async with fanin.Engine("memory://", workflows=every, worker=False, codec=engine_options(targets).get("codec")):
            pass

    asyncio.run(register())
    if json:
        streams.write_json([{"workflow": each.name, "steps": len(each.steps)} for each in workflows], output)
    else:
        verdicts = (line((w.name, "bold"), " is ", ("valid", "green"), f" ({size(w.graph())})") for w in workflows)
        say(*verdicts, stream=output)


def graph(
    file: str,
    /,
    *,
    format: Annotated[Literal["text", "mermaid", "dot", "json"], Parameter(alias="-f")] = "text",
    json: Json = False,
) -> None:
    """Print a workflow's graph.

    Parameters
    ----------
    file
        FILE.py or a module, with :NAME after it if it has several workflows.
    format
        Text is for reading. The others are for Mermaid, Graphviz and programs.
    """
    output = streams.reserve_stdout()
    drawn = load(file).workflow().graph()
    match "json" if json else format:
        case "text":
            say(*outline(drawn), stream=output)
        case "mermaid":
            streams.write(drawn.to_mermaid(), output)
        case "dot":
            streams.write(drawn.to_dot(), output)
        case "json":
            streams.write_json(drawn.to_dict(), output)
