"""Named entities such as `&uuml;`. HTML's stand in for the document's DTD, which is never loaded."""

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
    pass


def names_entities(data: bytes) -> bool:
    return not _names(data) <= _PREDEFINED


def _names(data: bytes) -> set[str]:
    found = set(_REFERENCE.findall(data.replace(b"\0", b"")))  # which makes ASCII of UTF-16
    return {name.decode(errors="replace") for name in found}


class Entities:
    """Once a document has a DTD, expat drops an unknown entity, and from an attribute without telling."""

    def __init__(self, parser: expat.XMLParserType, *, wanted: bool) -> None:
        """Declaring them all takes longer than parsing a small file, which may have no use for them."""
        self.suspects: set[str] = set()  # unknown names in the bytes, which may be in a comment or CDATA
        self._parser, self._declared, self._tail = parser, set(_PREDEFINED), b""
        parser.EntityDeclHandler = self._declare
        parser.SkippedEntityHandler = self._skipped
        parser.ExternalEntityRefHandler = self._external
        if wanted:
            parser.SetParamEntityParsing(expat.XML_PARAM_ENTITY_PARSING_UNLESS_STANDALONE)
            parser.UseForeignDTD(True)

    def scan(self, data: bytes) -> None:
        """Before the parser gets these bytes."""
        self.suspects |= self._unknown_in(data := self._tail + data)
        self._tail = data[-2 * _LONGEST_NAME_BYTES :]

    def check_start_tag(self) -> None:
        if tag := _START_TAG.match(self._parser.GetInputContext() or b""):
            for name in sorted(self._unknown_in(tag[0])):
                self._refuse(f"&{name};")

    def _unknown_in(self, data: bytes) -> set[str]:
        return {name for name in _names(data) - self._declared if f"{name};" not in html5}

    def _declare(self, name: str, *_: object) -> None:
        self._declared.add(name)
        self.suspects.discard(name)

    def _skipped(self, name: str, is_parameter: bool) -> None:
        if not is_parameter:
            self._refuse(f"&{name};")

    def _external(self, context: str | None, base: str | None, system: str | None, public: str | None) -> int:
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
    # Escaped twice, since the text of an entity is parsed again where it is used.
    return "".join(
        f'<!ENTITY {name[:-1]} "{"".join(f"&#38;#{ord(char)};" for char in text)}">'
        for name, text in html5.items()
        if name.endswith(";") and name[:-1] not in _PREDEFINED
    ).encode()
