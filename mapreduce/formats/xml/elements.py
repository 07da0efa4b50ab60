"""Builds the elements of one tag, and nothing else of the document."""

import codecs
from collections.abc import Iterator
from functools import lru_cache
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mapreduce.formats.streams.source import CHUNK_BYTES, Source
from mapreduce.formats.xml.entities import Entities, UnknownEntity, names_entities


def read_elements(source: Source, tag: str) -> Iterator[Element]:
    stream = source.stream()
    if not (chunk := stream.read(CHUNK_BYTES)):
        return
    if not chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"<\0", b"\0<")):
        source.require_text(chunk)
    recodes = not codecs.lookup(source.encoding).name.startswith("utf")  # Otherwise the file declares it.
    decoder = codecs.getincrementaldecoder(source.encoding)(source.errors)
    parser = expat.ParserCreate("utf-8" if recodes else None, "}")
    entities = Entities(parser, wanted=len(chunk) == CHUNK_BYTES or names_entities(chunk))
    collector = _Collector(parser, entities, tag)
    try:
        while True:
            data = decoder.decode(chunk, not chunk).encode() if recodes else chunk
            entities.scan(data)
            parser.Parse(data, not chunk)
            yield from collector.take()
            if not chunk:
                return
            chunk = stream.read(CHUNK_BYTES)
    except (expat.ExpatError, ValueError, LookupError) as error:
        source.fail(f"it is not well-formed XML ({error}). If its encoding is the cause, set encoding=.")
    except UnknownEntity as error:
        source.fail(str(error))


class _Collector:
    def __init__(self, parser: expat.XMLParserType, entities: Entities, tag: str) -> None:
        self._parser, self._entities, self._tag = parser, entities, tag
        self._name = _qualified if tag.startswith("{") else _bare
        self._builder, self._depth, self._found = TreeBuilder(), 0, list[Element]()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end

    def take(self) -> list[Element]:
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
                self._found += element.iter(self._tag)


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    return name.rpartition("}")[2]


@lru_cache(maxsize=4096)
def _qualified(name: str) -> str:
    return f"{{{name}" if "}" in name else name
