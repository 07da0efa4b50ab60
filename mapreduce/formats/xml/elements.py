"""Builds the elements of one tag, and nothing else of the document."""

import codecs
from collections.abc import Iterator
from functools import lru_cache
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mapreduce.formats.streams.source import CHUNK_BYTES, Source
from mapreduce.formats.xml.entities import Entities, UnknownEntity, names_entities


def read_elements(source: Source, tag: str) -> Iterator[Element]:
    """Yield each element of the file that has this tag, in document order."""
    stream = source.stream()
    chunk = stream.read(CHUNK_BYTES)
    if not chunk:
        return
    is_utf_16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"<\0", b"\0<"))
    if not is_utf_16:
        source.require_text(chunk)
    # A job's encoding outranks the one that the file declares, unless it is a UTF, as the default is.
    recodes = not codecs.lookup(source.encoding).name.startswith("utf")
    decoder = codecs.getincrementaldecoder(source.encoding)(source.errors)
    parser = expat.ParserCreate("utf-8" if recodes else None, namespace_separator="}")
    # A file of more than one chunk may name an entity later on, so it always gets those of HTML.
    entities = Entities(parser, wanted=len(chunk) == CHUNK_BYTES or names_entities(chunk))
    collector = _Collector(parser, entities, tag)
    try:
        while True:
            is_last = not chunk
            data = decoder.decode(chunk, is_last).encode() if recodes else chunk
            entities.scan(data)
            parser.Parse(data, is_last)
            yield from collector.take()
            if is_last:
                return
            chunk = stream.read(CHUNK_BYTES)
    except (expat.ExpatError, ValueError, LookupError) as error:
        source.fail(f"it is not well-formed XML ({error}). If its encoding is the cause, set encoding=.")
    except UnknownEntity as error:
        source.fail(str(error))


class _Collector:
    """Handles a parser's events, and builds the elements that have the tag."""

    def __init__(self, parser: expat.XMLParserType, entities: Entities, tag: str) -> None:
        self._parser, self._entities, self._tag = parser, entities, tag
        self._name = _qualified if tag.startswith("{") else _bare
        self._builder = TreeBuilder()
        self._depth = 0  # within an element that has the tag
        self._found: list[Element] = []
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end

    def take(self) -> list[Element]:
        """Return the elements that have been finished since the last call."""
        found, self._found = self._found, []
        return found

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = self._name(name)
        if not self._depth:
            if name != self._tag:
                return
            self._builder = TreeBuilder()
            self._parser.CharacterDataHandler = self._builder.data
        self._depth += 1
        if attributes:
            # expat silently drops an unknown entity from an attribute, so the raw tag is checked.
            if self._entities.suspects:
                self._entities.check_start_tag()
            if "}" in "".join(attributes):
                attributes = {_qualified(key): value for key, value in attributes.items()}
        self._builder.start(name, attributes)

    def _end(self, name: str) -> None:
        if self._depth:
            self._depth -= 1
            element = self._builder.end(self._name(name))
            if not self._depth:
                self._parser.CharacterDataHandler = None
                self._found += element.iter(self._tag)  # This includes those nested in it.


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    """Return expat's `namespace}name` without the namespace."""
    return name.rpartition("}")[2]


@lru_cache(maxsize=4096)
def _qualified(name: str) -> str:
    """Return expat's `namespace}name` as ElementTree's `{namespace}name`."""
    return f"{{{name}" if "}" in name else name
