"""Tells from its first bytes that a file is not text, which no `encoding=` or `errors=` would put right."""

import codecs
import re

HEAD_BYTES = 1 << 10
_OTHER_READER = "Leave it out of the input, or read it with WholeFile(binary=True) or a reader of your own."
_REPACK = "Unpack it first, or compress it with gzip, bz2, xz or zstd."
# The first bytes of well-known binary formats, each with what to tell the user.
_KNOWN = {
    rb"PAR1\x15": "it is Parquet. Use reader=Parquet().",
    rb"\x80[\x04\x05][\x95\]]": "it is a pickle. If a job wrote it, use reader=Pickle().",
    rb"PK\x03\x04|PK\x05\x06": (
        "it is a zip archive, or a document such as a workbook. "
        "To read an archive's members, end its name in .zip. Save a workbook as CSV."
    ),
    rb"[^\0].{256}ustar[\0 ][0 ][0\0]": "it is a tar archive. To read its members, end its name in .tar.",
    rb"%PDF-\d": f"it is a PDF. {_OTHER_READER}",
    rb"\x1f\x8b\x08|\xfd7zXZ\0|\x28\xb5\x2f\xfd|BZh[1-9]1AY&SY": f"it is compressed twice. {_REPACK}",
    rb"\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY|\x82SNAPPY|\x1f\x9d|\x89LZO|LZIP\x01|7z\xbc\xaf|Rar!\x1a": (
        f"it is compressed in a format that cannot be read here. {_REPACK}"
    ),
}
_SIGNATURES = [(re.compile(signature, re.DOTALL), reason) for signature, reason in _KNOWN.items()]
_MARKS = {"utf-32": (b"\xff\xfe\0\0", b"\0\0\xfe\xff"), "utf-16": (b"\xff\xfe", b"\xfe\xff")}
_USUAL = bytes([*b"\a\b\t\n\v\f\r\x1b", *range(32, 256)])  # the bytes that any text may have
_MOST_KINDS_OF_CONTROL = 8  # Text may have a few, such as the delimiters of Hive's tables.


def why_not_text(head: bytes, encoding: str) -> str | None:
    """Return what a file with these first bytes is and what to do with it, or None if it may be text."""
    head = head[:HEAD_BYTES]
    for signature, reason in _SIGNATURES:
        if signature.match(head):
            return reason
    marked = next((name for name, marks in _MARKS.items() if head.startswith(marks)), None)
    if marked and not codecs.lookup(encoding).name.startswith(marked):
        return f'it begins with the byte-order mark of {marked.upper()}. Set encoding="{marked}".'
    if not head.translate(None, _USUAL):  # It has no unusual control bytes.
        return None
    # A log that was truncated while it was being written begins with zeros.
    text = head.decode(encoding, "replace").lstrip("\0")
    controls = text.encode(errors="replace").translate(None, _USUAL)
    if len(set(controls)) <= _MOST_KINDS_OF_CONTROL and controls.count(0) <= max(3, len(text) // 4):
        return None
    for name, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        is_mostly_latin = high_bytes.count(0) > len(high_bytes) // 2
        if is_mostly_latin and "".join(head.decode(name, "replace").split()).isprintable():
            return f'it is not {encoding} text. If it is UTF-16, set encoding="{name}".'
    return f"it is binary, not {encoding} text. {_OTHER_READER}"
