"""The reference has a section for each public name, which mentions each of its members and parameters."""

import inspect
import re
from annotationlib import Format
from enum import Enum

import pytest

import fanin
import fanin.telemetry
from fanin.definition.step import StepOptions
from tests.docs.pages import ROOT

REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^### (\w+)\n(.*?)(?=^##|\Z)", REFERENCE, re.MULTILINE | re.DOTALL))
PUBLIC = {name: getattr(module, name) for module in (fanin, fanin.telemetry) for name in module.__all__}
ERRORS = [name for name, value in PUBLIC.items() if isinstance(value, type) and issubclass(value, Exception)]
MADE_BY_USERS = {"Workflow", "Step", "Engine", "SyncClient"}
# Users only construct these. Their members are for the engine to call.
ONLY_CONSTRUCTED = {"Retry", "Limit", "Cron", "Every", "Codec", "Metrics", "Tracing", "LogFields", "optional"}


def parameters_of(function):
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    return {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)} - {"self"}


def words_owed(name, value):
    if name in ONLY_CONSTRUCTED:
        return parameters_of(value)
    if issubclass(value, Enum):
        return {member.value for member in value}
    words = parameters_of(value) if name in MADE_BY_USERS else set()
    for member in dir(value):
        definition = getattr(value, member)
        if member.startswith("_") or member == "to_dict":
            continue
        if inspect.isfunction(definition) and not name.startswith("Sync"):  # Those mirror Engine and Run.
            words |= {member, *parameters_of(definition)}
        elif value is not fanin.Step:  # Its attributes are its options, and the compiler's notes.
            words.add(member)
    return words


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - ERRORS))
def test_a_name_has_a_section_with_its_members_and_parameters(name):
    assert words_owed(name, PUBLIC[name]) - set(re.findall(r"\w+", SECTIONS[name])) == set()


def test_every_step_option_and_error_has_a_row():
    rows = set(re.findall(r"^\| `(\w+)", REFERENCE, re.MULTILINE))
    assert {*StepOptions.__optional_keys__, *ERRORS} - rows == set()


def test_no_section_describes_a_name_that_is_gone():
    assert SECTIONS.keys() - PUBLIC.keys() == set()
