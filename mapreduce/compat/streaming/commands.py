"""On the client: a job's mapper, combiner and reducer, with the files and variables that they get."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from mapreduce.commands.dependencies import check_syntax, files_named_in, make_script
from mapreduce.commands.script import Script
from mapreduce.compat.streaming.arguments import CommandLine, assignment, for_bash, path_in
from mapreduce.compat.streaming.files import linked, scripts_only_of
from mapreduce.compat.streaming.globs import alternatives, split_at_commas
from mapreduce.compat.streaming.jobconf import JobConf, as_variables, hadoop_class, refuse
from mapreduce.compat.streaming.running import Command
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.side import SideFiles

_JAVA_CLASS = re.compile(r"([a-z]\w*\.){2,}[A-Z][\w$]+")
_IDENTITIES = ("IdentityMapper", "IdentityReducer")


class Prepared(NamedTuple):
    """Holds a job's commands as its tasks run them. A role that needs no process has None."""

    mapper: Command | None
    combiner: Command | None
    reducer: Command | None
    # The scripts that only the reducer names. Map tasks get them too, but separately, so that a change to
    # one does not stop the maps from being reused.
    reducers_scripts: dict[str, InputFile]


class Commands:
    """Reads -mapper, -combiner and -reducer, and refuses any that is a Java class with work of its own."""

    def __init__(self, arguments: CommandLine, conf: JobConf, *, reduces: bool) -> None:
        self._arguments, self._conf = arguments, conf
        self._may_fail = not conf.flag("stream.non.zero.exit.is.failure", default=True)
        self.aggregates = arguments.one("reducer") == "aggregate"
        self._texts: dict[str, str] = {}  # by role, for those that need a process
        roles = ("mapper", "combiner", "reducer") if reduces else ("mapper",)
        for role in roles:
            text = arguments.one(role, _IDENTITIES[0]).strip()
            is_built_in = self.aggregates and role != "mapper" and text == "aggregate"
            if is_built_in or hadoop_class(text) in _IDENTITIES:
                continue  # It needs no process. A role that is not given counts as the identity.
            if _JAVA_CLASS.fullmatch(text) or text == "aggregate":
                refuse(f"-{role} {text}", "Give a command in place of a Java class.")
            if not text:
                raise JobFailed(f"-{role} needs a command.")
            self._texts[role] = text

    def prepare(self, builder: PlanBuilder, of_job: Mapping[str, object]) -> Prepared:
        """Find each command's files and variables. `of_job` has the properties that planning has settled."""
        arguments, conf = self._arguments, self._conf
        listed_files = [*arguments.all("files", "cacheFile"), conf.text("mapreduce.job.cache.files")]
        files = linked([*arguments.all("file"), *_paths(listed_files)], builder)
        listed = [*arguments.all("archives", "cacheArchive"), conf.text("mapreduce.job.cache.archives")]
        archives = linked(_paths(listed), builder)
        job_variables = as_variables({**conf.properties, **of_job}) | dict(arguments.pairs("cmdenv"))
        of_maps = [text for role, text in self._texts.items() if role != "reducer"]
        reducers_scripts = scripts_only_of(self._texts.get("reducer", ""), of_maps, files)
        commands = {}
        for role, text in self._texts.items():
            left_out = () if role == "reducer" else reducers_scripts
            commands[role] = Command(
                script=_script(text, builder, files=files, archives=archives, left_out=left_out),
                task_variables=self._task_variables(role),
                job_variables=job_variables,
                archives=archives,
                may_fail=self._may_fail,
            )
        return Prepared(
            mapper=commands.get("mapper"),
            combiner=commands.get("combiner"),
            reducer=commands.get("reducer"),
            reducers_scripts=reducers_scripts,
        )

    def _task_variables(self, role: str) -> dict[str, str]:
        """Return the variables that `mapreduce.map.env` or its like sets for this role."""
        name = "mapreduce.reduce.env" if role == "reducer" else "mapreduce.map.env"
        listed = self._conf.text(name, self._conf.text("mapred.child.env")).split(",")
        variables = dict(assignment(text, name) for text in listed if text)
        for each, value in self._conf.properties.items():
            if each.startswith(f"{name}."):
                variables[each.removeprefix(f"{name}.")] = value
        return variables


def _script(
    command: str,
    builder: PlanBuilder,
    *,
    files: dict[str, InputFile],
    archives: Collection[str],
    left_out: Collection[str],
) -> Script:
    """Check a command, and return it with the job's `files` and the local ones that it names.

    A local file gives way to a job's file or archive of the same name. Those `left_out` are not sent with it.
    """
    text = _with_sent_program(for_bash(command), files)
    check_syntax(text)
    named = files_named_in(text)
    local = builder.side_files(dict.fromkeys(file.name for file in named)).files
    links = {*files, *archives}
    sent = {name: file for name, file in local.items() if not _is_within(name, links)} | files
    counted = SideFiles({name: file for name, file in sent.items() if name not in left_out})
    return make_script(command, text, builder, files=counted, named=named)


def _with_sent_program(command: str, files: Mapping[str, InputFile]) -> str:
    """Return a command that runs the copy of its program in the working folder, if that is sent along."""
    program, space, rest = command.partition(" ")
    name = os.path.basename(program)
    is_sent = name in files and (program == name or os.path.realpath(program) == files[name].location)
    return f"./{name}{space}{rest}" if is_sent else command


def _paths(texts: Sequence[str]) -> list[str]:
    """Return the paths in Hadoop's lists, with their braces expanded."""
    paths = (path_in(path) for text in texts for path in split_at_commas(text) if path)
    return [each for path in paths for each in alternatives(path)]


def _is_within(name: str, links: Collection[str]) -> bool:
    """Return whether a path is one of these names in the working folder, or lies below one."""
    path = PurePosixPath(name)
    return any(str(each) in links for each in (path, *path.parents))
