"""On the client: checks that a folder is one function's memo, or makes it one."""

import os
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from framework.errors import TaskError
from mapreduce.errors import JobFailed
from mapreduce.storage import local, shelves
from mapreduce.storage.client import StorageClient
from mapreduce.storage.memos import ABOUT, FORMAT_VERSION, FUNCTION, SUFFIX, About, Function, Memo

_T = TypeVar("_T")


def open_memo(
    name: str, id_: int, function: Function, covers: tuple[str, ...], client: StorageClient
) -> Memo:
    """Return the memo in a folder, or raise JobFailed. `covers` is what the results may depend on."""
    settle = partial(_settle, name=name, function=function, covers=covers)
    try:
        if name.startswith("store://"):
            from mapreduce.storage.store.access import on_client, service_for
            from mapreduce.storage.store.shelf import StoreShelf, reach_store

            with on_client(client) as store:
                covers = settle(StoreShelf(store, name))
            return Memo(name, id_, covers, partial(reach_store, name, service_for(client)))
        if "://" in name.removeprefix("file://"):
            return Memo(name, id_, settle(shelves.BucketShelf(name)), partial(shelves.reach_bucket, name))
        path = Path(os.path.expanduser(name.removeprefix("file://"))).absolute()
        shelf, service = shelves.DiskShelf(path), f"memo {id_}"
        covers = settle(shelf)
    except TaskError as error:
        raise JobFailed(str(error)) from None
    client.services[service] = partial(shelves.serve, shelf, SUFFIX)
    return Memo(name, id_, covers, partial(shelves.reach_disk, local.describe(str(path / ABOUT)), service))


def _settle(shelf: shelves.Shelf, name: str, function: Function, covers: tuple[str, ...]) -> tuple[str, ...]:
    """Refuse a folder that holds anything but this function's results. Return what its digests cover."""
    names = [each for each in shelf.names() if not each.startswith(".")]
    about, earlier = _read(shelf, name, ABOUT, About), _read(shelf, name, FUNCTION, Function)
    if names and not about:
        raise _refusal(name, f"it holds other files, such as {min(names)}. Choose an empty folder")
    if about and about.format > FORMAT_VERSION:
        raise _refusal(name, f"a later release of mapreduce has written it, in format {about.format}")
    if about and any(each.endswith(SUFFIX) for each in names):
        _check_results_fit(name, about, earlier, function, covers)
    elif not about or about.covers != covers:
        about = About(FORMAT_VERSION, covers)
        shelf.write(ABOUT, msgspec.json.encode(about) + b"\n")
    if earlier != function:
        shelf.write(FUNCTION, msgspec.json.encode(function) + b"\n")
    return about.covers


def _check_results_fit(
    name: str, about: About, earlier: Function | None, function: Function, covers: tuple[str, ...]
) -> None:
    folder = name.rstrip("/")
    dropping = f"To drop them and make every call again, remove {folder}, or choose another folder"
    if lacking := [each for each in covers if each not in about.covers]:
        problem = (
            f"its results were not kept by their records' {lacking[0]}, which {function.name} may now use"
        )
        raise _refusal(name, f"{problem}.\n{dropping}")
    if earlier and earlier.digest != function.digest:
        problem = f"{function.name} has changed since its results were kept"
        if earlier.name != function.name:
            problem = f"its results are those of {earlier.name}, and not of {function.name}"
        raise _refusal(name, f"{problem}.\nTo use them all the same, remove {folder}/{FUNCTION}. {dropping}")


def _read(shelf: shelves.Shelf, name: str, file: str, kind: type[_T]) -> _T | None:
    content = shelf.read(file)
    try:
        return None if content is None else msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise _refusal(name, f"its {file} is damaged ({error})") from None


def _refusal(name: str, reason: str) -> JobFailed:
    return JobFailed(f"Cannot use the memo {name}: {reason}.")
