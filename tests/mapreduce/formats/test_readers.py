import io
import math
import re
import tracemalloc

import pytest

from framework.errors import TaskError
from mapreduce import Items, JobFailed, MapReduce, mapreduce
from mapreduce.formats import JsonLines, Lines, Pairs, Reader, Text, WholeFile, Xml, lines
from tests.support.programs import python, write
from tests.support.reading import compressed, read, sweep, values, written


def test_a_format_is_imported_only_when_it_is_named():
    loaded = python("-c", "import mapreduce, sys; print(*sys.modules)").stdout.split()
    assert not {"csv", "fsspec", "pyarrow", "turbohtml", "xml", "mapreduce.formats.columns"} & set(loaded)


def test_a_record_of_several_lines_is_never_cut():
    text = "preamble\r\n1 a\r\n  at x\r\n\r\n2 b\r\n3 é\r\n  at y"
    expected = [(1, "preamble"), (2, "1 a\n  at x\n"), (5, "2 b"), (6, "3 é\n  at y")]
    for size in sweep(text):
        assert read(Lines(record_start=r"\d"), text, size) == expected
        assert read(Lines(record_start=r"\d", numbers=False), text, size) == [(None, t) for _, t in expected]


def test_a_record_with_bad_bytes_is_skipped_whole_and_once():
    for size in sweep(content := b"1 a\n b\n \xff\n2 c\n"):
        skipped = []
        assert read(Lines(record_start=r"\d"), content, size, skipped=skipped) == [(4, "2 c")]
        assert len(skipped) == 1


def test_a_record_start_that_never_matches_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARS", 1 << 20)
    with pytest.raises(TaskError, match="record_start='x'"):
        read(Lines(record_start="x"), "a line\n" * 200_000)


def test_without_numbers_a_place_is_counted_from_a_byte():
    places = []
    assert read(Lines(numbers=False), "a\nb\nc\nd\n", 3, places=places) == [(None, c) for c in "abcd"]
    assert places[1:3] == ['line 2: "b"', 'line 1 from byte 4: "c"']


def test_json_lines_are_the_same_for_any_split():
    text = '\ufeff{"a": "é\u2028"}\r\n\r\n[1, 123456789012345678901234567890]\n null \n-Infinity'
    expected = [{"a": "é\u2028"}, [1, 123456789012345678901234567890], None, -math.inf]
    for size in sweep(text):
        assert read(JsonLines(), text, size) == [("f", value) for value in expected]


@pytest.mark.parametrize("bad", ['{"a": ', "1 2", "[" * 100_000], ids=["cut", "two", "deep"])
def test_a_bad_json_line_is_an_error_with_its_line_or_is_skipped_and_counted(work, bad):
    write("t.jsonl", f"1\n\n{bad}\n4\n")
    with pytest.raises(JobFailed, match=r"t\.jsonl line 3"):
        mapreduce(MapReduce("t.jsonl", reader=JsonLines()), cluster="inline")
    result = mapreduce(MapReduce("t.jsonl", reader=JsonLines(), skip_bad_records=1), cluster="inline")
    assert ([value for _, value in result], result.stats["skipped_records"]) == ([1, 4], 1)


def test_indented_json_is_told_apart_from_json_lines():
    with pytest.raises(TaskError, match="WholeFile"):
        read(JsonLines(), '[\n  {"a": 1}\n]\n')


def test_pairs_reads_an_earlier_job_s_output(work):
    pairs = [("12", 1), ("a\tb\\n\r\n", [1.5, {"x": "\t"}]), ("true", None), ("", math.inf)]
    mapreduce(MapReduce(Items(pairs), lambda _, pair: [pair], output_folder="out"), cluster="inline")
    assert list(mapreduce(MapReduce("out", reader=Pairs()), cluster="inline")) == pairs


def test_pairs_never_guesses_between_text_and_json():
    pairs = [(("a", 1), "12"), (("b", 2), "x\ty")]
    assert read(Pairs(key=tuple[str, int], value=str), written(Text(), pairs)) == pairs
    with pytest.raises(TaskError, match=r"(?s)line 2.*Pairs\(value=str\)"):
        read(Pairs(), written(Text(), pairs))


def test_xml_gives_each_element_of_a_tag_with_its_children():
    text = '<r xmlns="urn:a"><x/><g><e n="1"><t>é</t><e n="2"/></e>tail</g><o:e xmlns:o="urn:b" n="3"/></r>'
    found = values(Xml("e"), text)
    assert [(e.get("n"), e.findtext("t"), e.tail) for e in found] == [
        ("1", "é", None),
        ("2", None, None),
        ("3", None, None),
    ]
    assert [e.get("n") for e in values(Xml("{urn:b}e"), text)] == ["3"]


def test_xml_that_is_cut_short_or_names_another_file_is_an_error(tmp_path):
    with pytest.raises(TaskError, match="line 2"):
        read(Xml("e"), "<r><e/>\n<e>")
    other = write(tmp_path / "other", "text")
    with pytest.raises(TaskError, match="entity"):
        read(Xml("e"), f'<!DOCTYPE e [<!ENTITY x SYSTEM "file://{other}">]><e>&x;</e>')


def test_xml_is_read_in_the_encoding_that_it_declares_or_the_job_gives():
    for declared, text, given in (("koi8-r", "да", "utf-8"), ("shift_jis", "日本", "shift_jis")):
        content = f'<?xml version="1.0" encoding="{declared}"?><e>{text}</e>'.encode(declared)
        assert [element.text for element in values(Xml("e"), content, encoding=given)] == [text]


@pytest.mark.parametrize("doctype", ['<!DOCTYPE dblp SYSTEM "dblp.dtd">', ""])
@pytest.mark.parametrize("encoding", ["iso-8859-1", "utf-16"])
def test_xml_knows_named_entities_without_loading_the_dtd(work, doctype, encoding):
    write("dblp.dtd", '<!ENTITY uuml "wrong">')
    body = '<e by="M&uuml;ller">&uuml;&lt;&LT;&Scaron;<![CDATA[&uuml;&own;]]></e>'
    text = f'<?xml version="1.0" encoding="{encoding}"?>{doctype}<dblp>{body}</dblp>'
    assert [(e.get("by"), e.text) for e in values(Xml("e"), text.encode(encoding))] == [
        ("Müller", "ü<<Š&uuml;&own;")
    ]


@pytest.mark.parametrize("element", ["<e>&own;</e>", '<e a=">" b="x&own;"/>'])
def test_xml_never_drops_an_entity_that_it_does_not_know(element):
    with pytest.raises(TaskError, match="line 2 has the entity &own;"):
        read(Xml("e"), f'<!DOCTYPE e SYSTEM "e.dtd">\n{element}')
    (found,) = values(Xml("e"), f'<!DOCTYPE e SYSTEM "e.dtd" [<!ENTITY own "!">]>{element}')
    assert (found.text or found.get("b")).endswith("!")


def test_xml_is_streamed():
    content = b"<r>" + b"<g><x a='1'>text</x></g>" * 30_000 + b"<e/></r>"
    read(Xml("e"), "<e/>")
    tracemalloc.start()
    try:
        assert len(read(Xml("e"), content)) == 1
        assert tracemalloc.get_traced_memory()[1] < 4 << 20  # the whole tree takes three times that
    finally:
        tracemalloc.stop()


def test_a_whole_file_is_text_or_bytes():
    assert read(WholeFile(), "\ufeffa\r\nb", 1) == [("f", "a\nb")]
    assert values(WholeFile(binary=True), compressed(b"\xff\r\n", "zstd"), name="f.zst") == [b"\xff\r\n"]
    with pytest.raises(TaskError, match=r"(?s)line 2.*encoding="):
        read(WholeFile(), b"a\n\xff")


class Numbers(Reader):
    def read(self, stream, path):
        for word in stream.read().split():
            yield path, int(word)


def test_a_reader_of_one_s_own_gets_the_decompressed_file(work):
    write("n.gz", compressed(b"1 2", "gzip"))
    assert list(mapreduce(MapReduce("n.gz", reader=Numbers()), cluster="inline")) == [
        ("n.gz", 1),
        ("n.gz", 2),
    ]


class Arrays(Reader):
    def read(self, stream, path):
        import numpy

        loaded = numpy.load(stream)
        yield path, int((loaded["a"] if ".npz" in path else loaded).sum())


def test_a_reader_of_one_s_own_can_seek(work):
    numpy = pytest.importorskip("numpy")
    numpy.save(write("in/a.npy", ""), array := numpy.arange(20_000))
    numpy.savez("in/b.npz", a=array)
    write("in/c.npz.gz", compressed((work / "in/b.npz").read_bytes(), "gzip"))
    sums = dict(mapreduce(MapReduce("in", reader=Arrays()), cluster="inline"))
    assert sums == dict.fromkeys(["in/a.npy", "in/b.npz", "in/c.npz.gz"], array.sum())


class Events(JsonLines):
    def read(self, stream, path):
        if path.endswith("titled"):
            stream.readline()
        for _, event in super().read(stream, path):
            yield event["id"], event


def test_a_subclass_of_a_reader_may_override_read(work):
    write("in/plain", '{"id": "é"}\n{"id": "b"}\nbad\n'.encode("cp1252"))
    write("in/titled", 'Events\n{"id": "c"}\n')
    config = MapReduce("in", reader=Events(), split_size=5, encoding="cp1252", skip_bad_records=1)
    assert [key for key, _ in mapreduce(config, cluster="inline")] == ["é", "b", "c"]
    assert list(Events().read(io.BytesIO(b'{"id": 1}'), "f")) == [(1, {"id": 1})]


def test_an_error_in_one_s_own_reader_shows_its_frames_and_the_place(work):
    write("n.txt", "1 2 x")
    with pytest.raises(JobFailed) as failure:
        mapreduce(MapReduce("n.txt", reader=Numbers()), cluster="inline")
    assert re.search(
        r"(?s)the reader, at n\.txt.*yield path, int\(word\).*ValueError.*record 3", str(failure.value)
    )
    assert str(failure.value).count('File "') == 1
