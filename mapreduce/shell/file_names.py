"""Makes the names under which `fm map` shows files to a command, and stores what the command has made."""

import os
from urllib.parse import quote

from xxhash import xxh3_64_hexdigest

MAX_NAME_CHARS = 200


def as_file_name(text: str) -> str:
    """Percent-encode any text, so that it is one file name and means nothing to a shell."""
    name = quote(os.fsencode(text), safe="")
    if not name.strip("."):  # `.` and `..` would name folders.
        name = name.replace(".", "%2E")
    if len(name) > MAX_NAME_CHARS:
        ending = f"~{xxh3_64_hexdigest(name.encode())}"
        name = name[: MAX_NAME_CHARS - len(ending)] + ending
    return name


def as_relative_path(name: str, *, is_encoded: bool) -> str:
    """Return a file's name as a path that cannot lead out of the folder that it is put in."""
    parts = [part for part in name.split("/") if part not in ("", ".", "..")]
    return "/".join(map(as_file_name, parts) if is_encoded else parts)
