"""Commands for the store. They work whether or not a cluster runs.

A derived file is one that `fm map` has made from a stored file. What is derived from `/a/b` lies in the
folder `/a/b.d`.
"""

import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import click

from framework.errors import ClusterError, printable
from framework.protocol.store_messages import Change, File, GetUsage, Reach, Retire, Settings, Usage
from framework.roles.metadata.names import DERIVED
from framework.roles.metadata.versions import CONFLICT, is_conflict
from framework.store.client import Store
from framework.store.connect import open_store
from framework.store.editing import make_folders, move, remove
from framework.store.health import await_repair, check
from framework.store.transfer import get_files, store_files
from framework.store.upload import new_id
from mapreduce.cli import lookup
from mapreduce.cli.tables import print_table
from mapreduce.sizes import count_of, format_size, parse_size
from mapreduce.storage.manifest import MANIFEST

SCHEME = "store://"
COPY_BYTES = 1 << 17


def _in_store(path: str) -> str:
    """Return the path in the store that an argument names, with or without `store://`."""
    if not path:  # A shell variable that is not set must not mean the whole store.
        raise click.UsageError("An empty path names nothing in the store.")
    return "/" + path.removeprefix(SCHEME).lstrip("/")


def _paths(_: click.Context, __: click.Parameter, paths: tuple[str, ...]) -> list[str]:
    """Turn a command's arguments into paths in the store, as a callback of click."""
    return list(map(_in_store, paths))


@contextmanager
def _open(join: str | None) -> Iterator[Store]:
    """Give the store that a command is to use, and afterwards show any warning of its master's."""
    with closing(open_store(lookup.named_token(join))) as store:
        try:
            yield store
        finally:
            if store.warning:
                _say(store.warning)


def _to_read(store: Store, patterns: Sequence[str]) -> Iterator[str]:
    """Yield each pattern, or in place of one that matches nothing, its variants that match derived files.

    A variant has `.d` after one of the pattern's folders, so `/a/b/*` may stand for `/a/b.d/*`.
    """
    for pattern in patterns:
        if store.find(pattern):
            yield pattern
            continue
        parts = pattern.split("/")
        variants = (
            "/".join([*parts[:index], parts[index] + DERIVED, *parts[index + 1 :]])
            for index in range(1, len(pattern.rstrip("/").split("/")) - 1)
        )
        matching = [variant for variant in variants if store.find(variant)]
        yield from matching or [pattern]


def _say(line: str) -> None:
    click.echo(line, err=True)


@click.command()
@click.option(
    "--copies", type=click.IntRange(1, 16), help="Of each file, as far as there are workers. At first 2."
)
@click.option("--derived", metavar="SIZE", help="Room for derived files on each worker. At first 1GB.")
@lookup.join_option
def init(copies: int | None, derived: str | None, join: str | None) -> None:
    """Show or change the store's settings. The store needs no setting up, and keeps its files."""
    try:
        derived_bytes = parse_size(derived, "--derived") if derived not in (None, "0") else 0
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    with _open(join) as store:
        old = store.ask_master(GetUsage(), Usage).settings
        new = Settings(copies or old.copies, old.derived_bytes if derived is None else derived_bytes)
        if new != old:
            store.tell_master(Change(new_id(), settings=new))
    _say(
        f"The store is ready. Copies of each file: {new.copies}. "
        f"Room for derived files on each worker: {new.derived_bytes / (1 << 20):,g} MB."
    )


@click.command()
@click.argument("paths", nargs=-1, required=True, callback=_paths)
@click.option("-p", is_flag=True, hidden=True, expose_value=False)
@lookup.join_option
def mkdir(paths: list[str], join: str | None) -> None:
    """Make folders in the store, with their parents."""
    with _open(join) as store:
        make_folders(store, paths)


@click.command("store")
@click.argument("files", nargs=-1, required=True)
@click.argument("destination")
@lookup.join_option
def store_command(files: tuple[str, ...], destination: str, join: str | None) -> None:
    """Copy local files and folders, or - for stdin, into the store."""
    if not destination.startswith(("/", SCHEME)):
        raise click.UsageError(
            f"The last argument is a path in the store, such as /etext/, not {destination}."
        )
    with _open(join) as store:
        sizes = [entry.size_bytes for entry in store_files(store, files, _in_store(destination), MANIFEST)]
    _say(f"Stored {count_of(len(sizes), 'file')}, {format_size(sum(sizes))}.")


@click.command()
@click.argument("patterns", nargs=-1, callback=_paths)
@click.option("-l", "--long", is_flag=True, help="Size in bytes, time, the workers that hold it, and path.")
@click.option("-R", "recursive", is_flag=True, help="All that the folders hold.")
@click.option("-d", "itself", is_flag=True, help="The folders themselves.")
@click.option("-a", "-1", "-n", "as_it_is", is_flag=True, hidden=True, expose_value=False)
@lookup.join_option
def ls(patterns: list[str], long: bool, recursive: bool, itself: bool, join: str | None) -> None:
    """List stored files. Quote a pattern, or the shell will look for it on the local disk."""
    reach: Reach = "children"
    if itself:
        reach = "match"
    elif recursive:
        reach = "deep"
    files: list[File] = []
    with _open(join) as store:
        for pattern in _to_read(store, patterns or ["/"]):
            found = store.require(pattern, reach)
            # A folder that was named stands for what it holds.
            named = found[0].entry.is_folder and found[0].path.rstrip("/") == pattern.rstrip("/")
            files += found[1:] if named and not itself else found
    lines = _long(files) if long else map(_listed_name, files)
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()
    _report_conflicts(files)


def _listed_name(file: File) -> str:
    """Return a path as `ls` shows it, with a slash at the end of a folder's."""
    name = printable(file.path.rstrip("/"))
    return f"{name}/" if file.entry.is_folder else name


def _report_conflicts(files: Sequence[File]) -> None:
    """Point out the files that were renamed because two masters each stored one under the same name."""
    conflicts = [file.path for file in files if is_conflict(file.path)]
    for path in conflicts:
        _say(f"conflict: {printable(path)} was also stored as {printable(path.rpartition(CONFLICT)[0])}")
    if conflicts:
        _say("Masters that could not see each other each took a write. Keep or drop these with mv or rm.")


def _long(files: Sequence[File]) -> list[str]:
    """Return the lines of `ls -l`, with their columns aligned."""
    rows = []
    for file in files:
        entry, held_by = file.entry, ",".join(sorted(file.holders))
        at = time.strftime("%Y-%m-%dT%H:%M", time.localtime(entry.stored_at)) if entry.stored_at else "-"
        if entry.is_folder:
            rows.append(("-", at, "-", _listed_name(file)))
        else:
            rows.append((str(entry.size_bytes), at, held_by or "lost", _listed_name(file)))
    size_width, time_width, holders_width = (
        max((len(row[column]) for row in rows), default=0) for column in range(3)
    )
    return [
        f"{size:>{size_width}}  {at:{time_width}}  {held_by:{holders_width}}  {name}"
        for size, at, held_by, name in rows
    ]


@click.command()
@click.argument("patterns", nargs=-1, required=True, callback=_paths)
@lookup.join_option
def cat(patterns: list[str], join: str | None) -> None:
    """Write stored files to stdout."""
    with _open(join) as store:
        files = [file for pattern in _to_read(store, patterns) for file in store.require(pattern)]
        if folder := next((file.path for file in files if file.entry.is_folder), None):
            raise ClusterError(f"{folder} is a folder. Name its files, as in '{folder.rstrip('/')}/*'.")
        for file in files:
            with store.open_file(file) as content:
                shutil.copyfileobj(content, sys.stdout.buffer, COPY_BYTES)
        sys.stdout.buffer.flush()


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATTERNS... [DESTINATION]")
@lookup.join_option
def get(paths: tuple[str, ...], join: str | None) -> None:
    """Copy stored files and folders to the local disk: to DESTINATION, or to the working folder."""
    *patterns, destination = paths if len(paths) > 1 else (*paths, ".")
    if destination.startswith(SCHEME):
        raise click.UsageError(f"The last argument is a path on the local disk, not {destination}.")
    with _open(join) as store:
        get_files(store, _to_read(store, [*map(_in_store, patterns)]), destination, MANIFEST)


@click.command()
@click.argument("patterns", nargs=-1, required=True, callback=_paths)
@click.argument("destination")
@lookup.join_option
def mv(patterns: list[str], destination: str, join: str | None) -> None:
    """Rename stored files and folders, or move them into a folder. No data is copied."""
    with _open(join) as store:
        move(store, patterns, _in_store(destination), MANIFEST)


@click.command()
@click.argument("patterns", nargs=-1, required=True, callback=_paths)
@click.option("-R", "-r", "recursive", is_flag=True, help="Folders too, with all that they hold.")
@click.option("-f", "missing_ok", is_flag=True, help="A pattern may match nothing.")
@lookup.join_option
def rm(patterns: list[str], recursive: bool, missing_ok: bool, join: str | None) -> None:
    """Remove stored files, and what was derived from them."""
    with _open(join) as store:
        remove(store, patterns, MANIFEST, recursive=recursive, missing_ok=missing_ok)


@click.command()
@lookup.join_option
def df(join: str | None) -> None:
    """Show how much each worker stores, and how much room it has."""
    with _open(join) as store:
        usage = store.ask_master(GetUsage(), Usage)
    rows = []
    for space in usage.spaces:
        sizes = map(format_size, (space.stored_bytes, space.derived_bytes, space.free_bytes))
        words = (size.replace(" ", "") for size in sizes)
        rows.append((space.holder.id, space.holder.host, space.blobs, *words, space.holder.folder))
    print_table(("WORKER", "HOST", "BLOBS", "STORED", "DERIVED", "FREE", "FOLDER"), rows)
    _say(f"{count_of(usage.files, 'file')}, {format_size(usage.size_bytes)} before copies.")


@click.command()
@click.argument("patterns", nargs=-1, callback=_paths)
@lookup.join_option
def fsck(patterns: list[str], join: str | None) -> None:
    """Read and check every copy, and wait for repairs. Fails if a file is lost or stays short of copies."""
    with _open(join) as store:
        health = check(store, patterns or ["/"])
        for path, worker in health.bad:
            click.echo(f"bad copy on {worker}: {printable(path)}")
        if short := len(health.short):
            _say(f"Waiting for new copies of {count_of(short, 'file')}.")
            health = await_repair(store, patterns or ["/"], health)
    for file in health.short:
        click.echo(f"{len(file.holders)} of {health.wanted} copies: {printable(file.path)}")
    for file in health.lost:
        click.echo(f"lost: {printable(file.path)}")
    _report_conflicts(health.files)
    _say(
        f"{count_of(len(health.files), 'file')} checked: {short - len(health.short):,} repaired, "
        f"{len(health.short):,} short of copies, {len(health.lost):,} lost."
    )
    if health.lost:
        _say("Start any stopped workers. If a file is still lost, store it again or remove it.")
    sys.exit(1 if health.short or health.lost else 0)


@click.command()
@click.argument("member", metavar="ID")
@lookup.join_option
def retire(member: str, join: str | None) -> None:
    """Forget a master or backup that is gone for good, so that the store stops waiting for it."""
    with _open(join) as store:
        store.tell_master(Retire(member))
    _say(f"Member {member} is retired. What only its journal held is no longer protected.")
