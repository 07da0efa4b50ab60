"""The options that every script has."""

import argparse
import os
import sys

_OURS = ("inline", "local")
_IGNORED_VALUES = ("--cleanup", "--cleanup-on-failure", "--label", "--local-tmp-dir", "--owner")
_IGNORED_FLAGS = ("--no-conf", "--no-bootstrap-mrjob", "--bootstrap-mrjob")


def new_parser() -> argparse.ArgumentParser:
    script = os.path.basename(sys.argv[0])
    return argparse.ArgumentParser(f"mapreduce mrjob {script}", "%(prog)s [options] [inputs]")


def add_standard_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("args", nargs="*", metavar="inputs", help="files, folders, patterns or URLs; by default, stdin")
    add("-o", "--output-dir", metavar="DIR", help="write parts there, and nothing to stdout")
    add("--cat-output", action=argparse.BooleanOptionalAction, help="whether to print the output")
    add("--no-output", dest="cat_output", action="store_false", default=None, help=argparse.SUPPRESS)
    add("-r", "--runner", type=_runner, help="inline or local; both run where MAPREDUCE_CLUSTER says")
    add("--num-cores", type=int, metavar="N", help="run at most so many tasks of a step at once")
    add("-q", "--quiet", action="store_true", help="show errors only")
    add("-v", "--verbose", action="store_true", help=argparse.SUPPRESS)
    for *names, what in (("-D", "--jobconf", "a setting"), ("--cmdenv", "an environment variable")):
        add(*names, type=_setting, action="append", default=[], metavar="KEY=VALUE", help=f"{what} for tasks")
    for name, dest, what in (
        ("--files", "upload_files", "files for each task's working folder"),
        ("--dirs", "upload_dirs", "folders to put there"),
        ("--archives", "upload_archives", "archives to unpack there"),
        ("--py-files", "py_files", "zip files that tasks import from"),
    ):
        add(name, dest=dest, type=_commas, action="extend", default=[], metavar="PATH[#NAME],...", help=what)
    add("-c", "--conf-path", type=_configuration, help=argparse.SUPPRESS)
    for name in _IGNORED_VALUES:
        add(name, help=argparse.SUPPRESS)
    for name in _IGNORED_FLAGS:
        add(name, action="store_true", help=argparse.SUPPRESS)
    parser.set_defaults(step_num=0, run_mapper=False, run_combiner=False, run_reducer=False)


def _runner(name: str) -> str:
    if name not in _OURS:
        raise argparse.ArgumentTypeError(
            f"there is no {name} runner here. Leave -r out; MAPREDUCE_CLUSTER says where a job runs."
        )
    return name


def _configuration(path: str) -> str:
    raise argparse.ArgumentTypeError(
        f"{path} cannot be used, since no mrjob.conf is read. Give its settings as -D, --cmdenv and --files."
    )


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, but got {text!r}")
    return name, value


def _commas(text: str) -> list[str]:
    return [item for item in text.split(",") if item]
