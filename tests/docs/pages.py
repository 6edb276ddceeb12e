"""The Markdown pages of the project, taken apart."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]

_FENCE = re.compile(r"^(?: *<!-- ([^\n]*) -->\n+)?( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    marker: str
    """The text of the comment right before it."""
    language: str
    text: str


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(text):
    return [Block(marker, language, dedent(body)) for marker, _, language, body in _FENCE.findall(text)]


def prose_of(text):
    return _FENCE.sub("", text)
