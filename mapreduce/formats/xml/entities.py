"""Resolves named entities such as `&uuml;`. HTML's stand in for the document's DTD, which is never loaded."""

import re
from functools import cache
from html.entities import html5
from typing import NoReturn
from xml.parsers import expat

_PREDEFINED = frozenset({"amp", "apos", "gt", "lt", "quot"})
_LONGEST_NAME_BYTES = 256
_REFERENCE = re.compile(rb"&([^\s#&;<>\"']{1,%d});" % _LONGEST_NAME_BYTES)
_START_TAG = re.compile(rb"""(?:[^"'>]++|"[^"]*+"|'[^']*+')*+""")


class UnknownEntity(Exception):
    """Says that a document uses an entity that neither it nor HTML defines."""


def names_entities(data: bytes) -> bool:
    """Return whether these bytes refer to any entity besides the five that XML predefines."""
    return not _names(data) <= _PREDEFINED


def _names(data: bytes) -> set[str]:
    """Return the names of the entities that these bytes refer to."""
    found = set(_REFERENCE.findall(data.replace(b"\0", b"")))  # Without zeros, UTF-16 is ASCII.
    return {name.decode(errors="replace") for name in found}


class Entities:
    """Gives a parser the entities of HTML, and raises UnknownEntity for any that is not defined.

    Once a document has a DTD, expat drops an unknown entity. It reports one in text, but not one in an
    attribute, so the bytes are searched for names too.

    HTML's entities are declared only if they are `wanted`, since that takes longer than parsing a small file.
    """

    def __init__(self, parser: expat.XMLParserType, *, wanted: bool) -> None:
        self.suspects: set[str] = set()  # unknown names in the bytes, which may be in a comment or CDATA
        self._parser = parser
        self._declared = set(_PREDEFINED)
        self._tail = b""  # the end of the last chunk, in which a name may have begun
        parser.EntityDeclHandler = self._declare
        parser.SkippedEntityHandler = self._skipped
        parser.ExternalEntityRefHandler = self._external
        if wanted:
            parser.SetParamEntityParsing(expat.XML_PARAM_ENTITY_PARSING_UNLESS_STANDALONE)
            parser.UseForeignDTD(True)

    def scan(self, data: bytes) -> None:
        """Note the unknown names in bytes that the parser is about to get."""
        data = self._tail + data
        self.suspects |= self._unknown_in(data)
        self._tail = data[-2 * _LONGEST_NAME_BYTES :]

    def check_start_tag(self) -> None:
        """Raise UnknownEntity if an attribute of the tag that the parser is at has an unknown name."""
        tag = _START_TAG.match(self._parser.GetInputContext() or b"")
        if tag and (unknown := self._unknown_in(tag[0])):
            self._refuse(f"&{min(unknown)};")

    def _unknown_in(self, data: bytes) -> set[str]:
        return {name for name in _names(data) - self._declared if f"{name};" not in html5}

    def _declare(self, name: str, *_: object) -> None:
        """Note an entity that the document itself declares."""
        self._declared.add(name)
        self.suspects.discard(name)

    def _skipped(self, name: str, is_parameter: bool) -> None:
        """Refuse an entity that the parser is about to drop from the text."""
        if not is_parameter:
            self._refuse(f"&{name};")

    def _external(self, context: str | None, base: str | None, system: str | None, public: str | None) -> int:
        """Answer the parser's request for a DTD with HTML's entities, and refuse one for any other file."""
        if context is not None:
            self._refuse(f"in {system}")
        dtd = self._parser.ExternalEntityParserCreate(None)
        dtd.EntityDeclHandler = None
        return dtd.Parse(_declarations(), True)

    def _refuse(self, entity: str) -> NoReturn:
        raise UnknownEntity(
            f"line {self._parser.CurrentLineNumber} has the entity {entity}, and nothing is loaded from "
            "outside the file. Define it in the file's DOCTYPE, or expand it: xmllint --loaddtd --noent"
        )


@cache
def _declarations() -> bytes:
    """Return a DTD that declares the entities of HTML."""
    declarations = []
    for reference, text in html5.items():
        name = reference.removesuffix(";")
        if reference.endswith(";") and name not in _PREDEFINED:
            # It is escaped twice, since the text of an entity is parsed again where it is used.
            escaped = "".join(f"&#38;#{ord(char)};" for char in text)
            declarations.append(f'<!ENTITY {name} "{escaped}">')
    return "".join(declarations).encode()
