import re
from urllib.parse import unquote

import pytest

from tests.docs.pages import PAGES, ROOT, name_of, prose_of


def links_of(page):
    """Each relative link as a file and an anchor."""
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page.read_text("utf-8")))
    for target in re.findall(r"\]\(([^)\s]+)\)", prose):
        if not re.match(r"\w+:", target):
            path, _, anchor = unquote(target).partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_relative_link_leads_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page_and_example():
    readme = ROOT / "README.md"
    assert {*PAGES, *ROOT.glob("examples/*.py")} - {file for file, _ in links_of(readme)} <= {readme}
