"""The manual's pages, and the blocks of code in them."""

import re
from typing import NamedTuple

from tests.support.programs import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>[^\n]*(?= -->)|terminal: \w+)(?: -->)?\n)?```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
MARKS = {"", "file", "run", "not run", "fails", "eventually", "terminal"}


class Block(NamedTuple):
    place: str
    language: str
    text: str
    mark: str
    argument: str

    @property
    def file_name(self):
        if self.mark == "file":
            return self.argument
        comment = re.match(r"(?:#!.*\n)?# ([\w./-]+\.\w+)\n", self.text)
        return comment and comment[1]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    source = read(page)
    for found in BLOCK.finditer(source):
        line = source.count("\n", 0, found.start()) + 1
        mark, _, argument = (found["mark"] or "").partition(": ")
        assert mark in MARKS, f"{page}:{line} has an unknown mark"
        assert argument or mark not in ("file", "not run", "terminal"), f"{page}:{line} has half a mark"
        yield Block(f"{page}:{line}", found["language"], found["text"], mark, argument)


def prose(page):
    return BLOCK.sub("", read(page))


def page_mark(page, name):
    found = re.search(rf"^<!-- {name}: (.*) -->$", read(page), re.MULTILINE)
    return found[1] if found else ""
