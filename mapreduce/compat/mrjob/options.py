"""The options that every script has."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from mapreduce.compat.mrjob.api.util import expand_path
from mapreduce.errors import JobFailed

_RUNNERS = ("inline", "local")
_IGNORED_VALUES = "--cleanup --cleanup-on-failure --hadoop-version --label --local-tmp-dir --owner"
_IGNORED_FLAGS = "--bootstrap-mrjob --check-input-paths --read-logs"
# This finds the settings of an mrjob.conf that can change a result, in YAML or JSON and outside comments.
# Its other settings only say where and how fast a job runs.
_SHAPES_THE_RESULT = re.compile(
    r"""^[^#\n]*?\b(cmdenv|jobconf|setup|py_files|upload_\w+|include)["']?\s*:""", re.MULTILINE
)


def new_parser() -> argparse.ArgumentParser:
    """Return a parser with no options yet, whose usage line names our command and the script."""
    script = os.path.basename(sys.argv[0])
    return argparse.ArgumentParser(f"mapreduce mrjob {script}", "%(prog)s [options] [inputs]")


def add_standard_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of mrjob's local runners. Those that mean nothing here are accepted and hidden."""
    add = parser.add_argument
    add("args", nargs="*", metavar="inputs", help="files, folders, patterns or URLs; by default, stdin")
    add("-o", "--output-dir", metavar="DIR", help="write parts there, and nothing to stdout")
    add("--cat-output", action=argparse.BooleanOptionalAction, help="whether to print the output")
    add("--no-output", dest="cat_output", action="store_false", default=None, help=argparse.SUPPRESS)
    add("-r", "--runner", type=_runner, help="inline or local; both run where MAPREDUCE_CLUSTER says")
    add("--num-cores", type=int, metavar="N", help="run at most so many tasks of a step at once")
    add("-q", "--quiet", action="store_true", help="show errors only")
    add("-v", "--verbose", action="store_true", help=argparse.SUPPRESS)
    for names, what in ((("-D", "--jobconf"), "a setting"), (("--cmdenv",), "an environment variable")):
        add(*names, type=_setting, action="append", default=[], metavar="KEY=VALUE", help=f"{what} for tasks")
    for name, dest, what in (
        ("--files", "upload_files", "files for each task's working folder"),
        ("--dirs", "upload_dirs", "folders to put there"),
        ("--archives", "upload_archives", "archives to unpack there"),
        ("--py-files", "py_files", "zip files that tasks import from"),
    ):
        add(name, dest=dest, type=_commas, action="extend", default=[], metavar="PATH[#NAME],...", help=what)
    add("-c", "--conf-path", dest="conf_paths", action="append", help=argparse.SUPPRESS)
    add("--no-conf", dest="conf_paths", action="store_const", const=[], help="pass over mrjob.conf")
    add("--setup", type=_refuse_setup, help=argparse.SUPPRESS)
    for name in _IGNORED_VALUES.split():
        add(name, help=argparse.SUPPRESS)
    for name in _IGNORED_FLAGS.split():
        add(name, f"--no-{name.removeprefix('--')}", action="store_true", help=argparse.SUPPRESS)
    # mrjob gives its tasks these as options, and a script may read them. A task sets its own.
    parser.set_defaults(step_num=0, run_mapper=False, run_combiner=False, run_reducer=False)


def cmdenv_in(args: Sequence[str]) -> dict[str, str]:
    """Return the variables that --cmdenv gives, before the script has said what other options it has."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--cmdenv", type=_setting, action="append", default=[])
    try:
        return dict(parser.parse_known_args(args)[0].cmdenv)
    except argparse.ArgumentError:  # The script's own parser will report it.
        return {}


def check_configuration(paths: list[str] | None) -> None:
    """Refuse an mrjob.conf that could change the result, since none is applied here.

    With no `paths`, that is the first of those that mrjob looks for.
    """
    if paths is None:
        usual = os.environ.get("MRJOB_CONF", ""), "~/.mrjob.conf", "/etc/mrjob.conf"
        paths = [path for path in usual if os.path.isfile(expand_path(path) or "")][:1]
    for path in paths:
        try:
            text = Path(expand_path(path) or "").read_text(errors="replace")
        except OSError as error:
            raise JobFailed(f"Cannot read {path}: {error.strerror}.") from None
        if names := sorted(set(_SHAPES_THE_RESULT.findall(text))):
            raise JobFailed(
                f"{path} sets {' and '.join(names)}, and no mrjob.conf is applied here. Run with --no-conf, "
                "and give what the job needs as -D, --cmdenv, --files or --py-files."
            )


def _runner(name: str) -> str:
    """Return the value of --runner, unless it names one that needs Hadoop or a cloud."""
    if name not in _RUNNERS:
        raise argparse.ArgumentTypeError(
            f"there is no {name} runner here. Leave -r out; MAPREDUCE_CLUSTER says where a job runs."
        )
    return name


def _refuse_setup(command: str) -> str:
    raise argparse.ArgumentTypeError(
        "no setup command is run here. Give variables as --cmdenv, and files as --files or --py-files."
    )


def _setting(text: str) -> tuple[str, str]:
    """Return the name and the value in KEY=VALUE."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, but got {text!r}")
    return name, value


def _commas(text: str) -> list[str]:
    """Return the items of a list that is given with commas."""
    return [item for item in text.split(",") if item]
