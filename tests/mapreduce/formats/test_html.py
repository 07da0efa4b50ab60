import pytest
import turbohtml

from framework.errors import TaskError
from mapreduce import JobFailed, MapReduce, mapreduce
from mapreduce.formats import Html
from mapreduce.formats.html.decoding import TOP_BYTES
from tests.support.programs import write
from tests.support.reading import read, values

XHTML = '<html xmlns="http://www.w3.org/1999/xhtml">'
HIDES = "<style>.x { display: none }</style>"
SHOWN = {
    "nothing": ("", ""),
    "title": ("<title>T</title><h1>A &amp; <i>b</i>ig\n  one</h1><!-- no -->", "T\nA & big one"),
    "entities": ("&lt; &eacute &#x80; &#128512; a&nbsp;b", "< é € 😀 a b"),
    "lists": ("<ol><li>a<li>b<br>c</ol><dl><dt>t<dd>d</dl>", "a\nb\nc\nt\nd"),
    "tables": ("<table><caption>c<tr><th>1<td>&nbsp;<td><table><tr><td>2<td>3</table></table>", "c\n1\n2\n3"),
    "blocks": ("a<center>b</center>c<form>d</form><select><option>e<option>f</select>", "a\nb\nc\nd\ne\nf"),
    "a block in an inline element": ("<my-app><p>a</p>b</my-app>", "a\nb"),
    "a block by its style": ('a<span style="display: block">b</span>c', "a\nb\nc"),
    "an image": ('a<img alt="no">b', "a b"),
    "pre": ("a<pre>\n<b>if</b> x:\n\n\ty  = 1<br>  z\n</pre>b", "a\nif x:\n\n\ty  = 1\n  z\nb"),
    "pre in a table": ("<table><td><pre>a\n  b</pre></table>", "a\n  b"),
    "pre by its style": ('<div style="white-space: pre-wrap">a\n  b</div>', "a\n  b"),
    "raised numbers": ("10<sup>6</sup> 2<sup>-1</sup> H<sub>2</sub>O 1<sup>st</sup>", "10⁶ 2⁻¹ H₂O 1st"),
    "other raised numbers": (
        '10<sup>–3</sup> 2<sup>(2)</sup> 10<span style="vertical-align: super">6</span>',
        "10⁻³ 2⁽²⁾ 10⁶",
    ),
    "mathml": (
        "<math><msup><mn>10</mn><mn>6</mn></msup><mfrac><mn>1</mn><mn>2</mn></mfrac></math>",
        "10⁶\n1\n2",
    ),
    "flex and grid": (
        '<p style="display: flex"><b>1</b>2<i style="display: grid"><b>3</b><b>4</b></i>',
        "1\n2\n3\n4",
    ),
    "out of the flow": ('<b style="float: left">1</b>2<b style="position: absolute">3</b>', "1\n2\n3"),
    "layout beside a conditional rule": (
        "<style>b { display: block } p { white-space: pre-line } @media print {}</style><b>1</b>2<p>3\n4",
        "1\n2\n3\n4",
    ),
    "a hidden block": ('a<b hidden style="float: left">no</b>b', "ab"),
    "hidden, but styled": ("<style>p { display: block }</style><p hidden>a</p><b hidden>no</b>", "a"),
    "a nested rule": ('<style>.x { display: none; &.y { display: block } }</style><p class="x y">a', "a"),
    "a template's sheet": (f"<template>{HIDES}</template><p class=x>a", "a"),
    "a shadow tree": (
        f"<div><template shadowrootmode=open>{HIDES}<p>a <slot name=s>no</slot> <slot></slot></p></template>"
        "c<b slot=s>b</b><b slot=none>no</b></div><p class=x>d",
        "a b c\nd",
    ),
    "xhtml's names and quotes": (f'{XHTML}<my-app hidden=""/><script title="a>b"/>a', "a"),
    "fallbacks": ("a <video>no</video><audio>no</audio><canvas>no</canvas><iframe>no</iframe> b", "a b"),
    "scripts": ("<noscript><img>no</noscript><script>no</script>a<template><p>no</template>", "a"),
    "hidden": ("a<p hidden>no</p><dialog>no</dialog><dialog open>b</dialog>", "a\nb"),
    "details": ("<details>no<summary>a</summary><p>no</details><details open>b</details>", "a\nb"),
    "a styled summary": ('<details><summary style="display: flex">a</summary>no</details>', "a"),
    "display": ('<p style="top: 0; DISPLAY : None">no<p style="display: none; display: block">a', "a"),
    "visibility": ('<p style="visibility: hidden">no <b style="visibility: visible">a</b>', "a"),
    "a style sheet": (f'{HIDES}<p class="x">no<p class="x" style="display: block">a', "a"),
    "a sheet in a comment": ("<style><!-- p { display: none } --></style>a<p>no", "a"),
    "an unknown selector": ("<style>p:what, { display: none }</style><p>a", "a"),
    "a wide screen": (
        f"{HIDES}<style>@media (width > 9px) {{ .x {{ display: block }} }}</style><p class=x>a",
        "a",
    ),
    "a sheet for printing": ('<style media="print">p { display: none }</style><p>a', "a"),
    "a linked sheet": (f'{HIDES}<link rel="stylesheet" href="more.css"><p class="x">a', "a"),
    "a body that a script shows": ('<body style="display: none">a', "a"),
    "an invisible body": ("<style>body { visibility: hidden } p { display: block }</style><p>a", "a"),
    "svg": ("a<svg><title>no</title><text>b</text><text>c</text></svg>", "a\nb\nc"),
    "xhtml": (f'{XHTML}<head><title/><script src="s.js"/></head><p><![CDATA[1 <b> 2]]></p>', "1 <b> 2"),
    "xml in a script": (f"{XHTML}<script>$('<script/>').no()</script><pre>a<br/>b</pre>", "a\nb"),
    "deep nesting": ("<div>" * 5000 + "a" + "</div>" * 5000 + "b", "a\nb"),
    "many rows": ("<table>" + "<tr><td>a" * 20_000, "\n".join("a" * 20_000)),
}


@pytest.mark.parametrize("case", SHOWN)
def test_html_gives_the_text_that_a_browser_shows(case):
    page, text = SHOWN[case]
    assert read(Html(), page) == [("f", text)]


@pytest.mark.parametrize(
    ("start", "text", "encoding"),
    [
        ("<p>", "café 日本 \ufffd", "utf-8"),
        ('<meta charset="gb2312">', "中文镕😀", "gb18030"),
        ('<meta charset="shift_jis">', "日本①", "cp932"),
        ('<meta charset="euc-kr">', "한국똠", "cp949"),
        ('<meta charset="iso-8859-1">', "“café” €", "cp1252"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=windows-1251">', "да", "cp1251"),
        (f'<head><!--{" " * 2000}--><meta charset="koi8-r">', "да", "koi8-r"),
        ('<meta charset="utf-16">', "café", "utf-8"),
        ('<?xml version="1.0" encoding="iso-8859-2"?><p>', "Łódź", "iso-8859-2"),
        ('<?xml version="1.0" encoding="iso-8859-1"?><meta charset="utf-8"/>', "café", "utf-8"),
        ('\ufeff<meta charset="koi8-r">', "café", "utf-8"),
        ("\ufeff<p>", "café", "utf-16-le"),
        ("\ufeff<p>", "café", "utf-16-be"),
    ],
    ids=lambda value: value[:40],
)
def test_html_is_read_in_the_encoding_that_it_declares(start, text, encoding):
    assert values(Html(), (start + text).encode(encoding)) == [text]


def test_a_declaration_counts_wherever_the_top_of_the_page_ends():
    declaration = "<META CHARSET=iso-8859-15>"  # Cut short, it names an encoding that has no euro.
    for start in range(TOP_BYTES - len(declaration), TOP_BYTES + 1):
        page = f"{'<head>':{start}}{declaration}<meta charset=koi8-r>€"
        assert values(Html(), page.encode("iso-8859-15")) == ["€"]


@pytest.mark.parametrize("top", ["<meta charset=utf-8>", "<title></title>"])
def test_a_long_page_is_parsed_once(monkeypatch, top):
    parse, lengths = turbohtml.parse, []

    def counting_parse(markup, **options):
        lengths.append(len(markup))
        return parse(markup, **options)

    monkeypatch.setattr(turbohtml, "parse", counting_parse)
    page = top + "<p>é" * 10_000
    assert values(Html(), page) == ["\n".join("é" * 10_000)]
    assert sum(lengths) < 1.1 * len(page)


def test_the_encoding_of_the_job_outranks_a_declaration_but_not_a_byte_order_mark():
    assert values(Html(), '<meta charset="koi8-r">café'.encode("cp1252"), encoding="cp1252") == ["café"]
    assert values(Html(), "café".encode("utf-8-sig"), encoding="cp1252") == ["café"]
    assert values(Html(), "café".encode("utf-32"), encoding="utf-32") == ["café"]
    with pytest.raises(TaskError, match='encoding="utf-32"'):
        read(Html(), "café".encode("utf-32"))


@pytest.mark.parametrize(
    ("start", "encoding"),
    [("<p>", "UTF-8"), ("<meta charset=utf-8>", "UTF-8"), ("<meta charset=gbk>", "GBK")],
)
def test_a_page_that_cannot_be_decoded_is_a_bad_record(work, start, encoding):
    write("page.html", start.encode() + b"\r\ncaf\xe9 noir")

    def texts(**options):
        job = MapReduce("page.html", reader=Html(), **options)
        return [text for _, text in mapreduce(job, cluster="inline")]

    with pytest.raises(JobFailed, match=f'(?s)page.html line 2: "caf\ufffd".*not {encoding}.*encoding='):
        texts()
    assert texts(skip_bad_records=1) == []
    assert texts(errors="replace") == ["caf\ufffd noir"]
    assert texts(errors="ignore") == ["caf noir"]
