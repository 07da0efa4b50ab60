"""On the client: a job's mapper, combiner and reducer, with the files and variables that they get."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from mapreduce.commands.dependencies import places_of, prepare
from mapreduce.commands.reach import reach_of
from mapreduce.compat.streaming.arguments import Arguments, assignment, for_bash, path_in
from mapreduce.compat.streaming.files import linked, scripts_only_of
from mapreduce.compat.streaming.globs import alternatives, split_at_commas
from mapreduce.compat.streaming.jobconf import JobConf, as_variables, hadoop_class, refuse
from mapreduce.compat.streaming.tasks import Command
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.side import SideFiles

_JAVA_CLASS = re.compile(r"([a-z]\w*\.){2,}[A-Z][\w$]+")
_IDENTITIES = ("IdentityMapper", "IdentityReducer")


class Prepared(NamedTuple):
    commands: dict[str, Command]  # by role
    reducers_scripts: dict[str, InputFile]  # Map tasks get these too, but apart from their code.


class Commands:
    def __init__(self, arguments: Arguments, conf: JobConf, *, reduces: bool) -> None:
        self._arguments, self._conf = arguments, conf
        self._may_fail = not conf.flag("stream.non.zero.exit.is.failure", default=True)
        self.aggregates = arguments.one("reducer") == "aggregate"
        self._texts: dict[str, str] = {}  # by role, for those that need a process
        for role in ("mapper", "combiner", "reducer") if reduces else ("mapper",):
            text = arguments.one(role, _IDENTITIES[0]).strip()
            is_built_in = self.aggregates and role != "mapper" and text == "aggregate"
            if is_built_in or hadoop_class(text) in _IDENTITIES:
                continue
            if _JAVA_CLASS.fullmatch(text) or text == "aggregate":
                refuse(f"-{role} {text}", "Give a command in place of a Java class.")
            if not text:
                raise JobFailed(f"-{role} needs a command.")
            self._texts[role] = text

    def prepare(self, builder: PlanBuilder, of_job: Mapping[str, object]) -> Prepared:
        """Find each command's files and variables. `of_job` has the properties that are only known by now."""
        arguments, conf = self._arguments, self._conf
        listed = [*arguments.all("files", "cacheFile"), conf.text("mapreduce.job.cache.files")]
        files = linked([*arguments.all("file"), *_paths(listed)], builder)
        listed = [*arguments.all("archives", "cacheArchive"), conf.text("mapreduce.job.cache.archives")]
        archives = linked(_paths(listed), builder)
        variables = as_variables({**conf.properties, **of_job}) | dict(arguments.pairs("cmdenv"))
        of_maps = [text for role, text in self._texts.items() if role != "reducer"]
        reducers_scripts = scripts_only_of(self._texts.get("reducer", ""), of_maps, files)
        links, commands = files.keys() | archives, {}
        for role, text in self._texts.items():
            script = prepare(_among(files, for_bash(text)), (), builder, follows_scripts=False)
            named = {name: file for name, file in script.files.files.items() if not _is_among(name, links)}
            uncounted = [] if role == "reducer" else list(reducers_scripts)
            sent = SideFiles({name: file for name, file in (named | files).items() if name not in uncounted})
            script = replace(script, command=text, files=sent, reach=reach_of(script.text, places_of(sent)))
            commands[role] = Command(
                script, self._task_variables(role), variables, archives, self._may_fail, uncounted
            )
        return Prepared(commands, reducers_scripts)

    def _task_variables(self, role: str) -> dict[str, str]:
        name = "mapreduce.reduce.env" if role == "reducer" else "mapreduce.map.env"
        listed = self._conf.text(name, self._conf.text("mapred.child.env")).split(",")
        variables = dict(assignment(text, name) for text in listed if text)
        for each, value in self._conf.properties.items():
            if each.startswith(f"{name}."):
                variables[each.removeprefix(f"{name}.")] = value
        return variables


def _among(files: Mapping[str, InputFile], command: str) -> str:
    """A program that is sent along goes before another of its name, and before its own original."""
    program, space, rest = command.partition(" ")
    name = os.path.basename(program)
    is_sent = name in files and (program == name or os.path.realpath(program) == files[name].location)
    return f"./{name}{space}{rest}" if is_sent else command


def _paths(texts: Sequence[str]) -> list[str]:
    paths = (path_in(path) for text in texts for path in split_at_commas(text) if path)
    return [each for path in paths for each in alternatives(path)]


def _is_among(name: str, links: Collection[str]) -> bool:
    path = PurePosixPath(name)
    return any(str(each) in links for each in (path, *path.parents))
