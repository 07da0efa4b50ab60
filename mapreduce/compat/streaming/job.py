"""A Streaming job as a plan. All that it cannot honour is refused before any input is listed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath

from framework.plan import Task
from mapreduce.commands.dependencies import prepare
from mapreduce.compat.streaming import tasks
from mapreduce.compat.streaming.arguments import Arguments, assignment, for_bash, path_in, paths_in
from mapreduce.compat.streaming.files import linked
from mapreduce.compat.streaming.inputs import list_inputs, share_among_tasks, splits_of
from mapreduce.compat.streaming.jobconf import JobConf, as_variables, hadoop_class, refuse
from mapreduce.compat.streaming.keys import Cut, key_order, output_cut
from mapreduce.config import MOST_PARTITIONS
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.manifest import Origin
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.commit import CommitParts, Destination

_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bz2", "ZStandardCodec": "zstd"}
_JAVA_CLASS = re.compile(r"([a-z]\w*\.){2,}[A-Z][\w$]+")
_IDENTITIES = ("IdentityMapper", "IdentityReducer")


class StreamingJob:
    def __init__(self, words: Sequence[str]) -> None:
        self._arguments = arguments = Arguments(words)
        if not (arguments.all("input") and arguments.all("output")):
            raise JobFailed("A job needs -input and -output. See `mapreduce streaming -help`.")
        _check_formats(arguments)
        self._conf = conf = JobConf([*arguments.properties(), *_as_properties(arguments)])
        self._reducers = conf.number("mapreduce.job.reduces", 1, most=MOST_PARTITIONS)
        self._aggregates = arguments.one("reducer") == "aggregate"
        self._commands = {role: self._command_for(role) for role in ("mapper", "combiner", "reducer")}
        self._may_fail = not conf.flag("stream.non.zero.exit.is.failure", default=True)
        self._order, self._compression = key_order(conf), _compression(conf)

        joiner = conf.separator("mapreduce.output.textoutputformat.separator", may_be_empty=True)
        self._input_cut = _input_cut(arguments, conf)
        self._map_cut = output_cut(conf, "map", conf.separator("stream.reduce.input.field.separator"))
        self._reduce_cut = output_cut(conf, "reduce", joiner)
        conf.refuse_the_rest()

    def plan(self, builder: PlanBuilder) -> None:
        arguments, conf = self._arguments, self._conf
        code = ", ".join(filter(None, (arguments.one("mapper"), arguments.one("reducer")))) or "identity"
        origin = Origin(", ".join(arguments.all("input")), code)
        builder.name = conf.text("mapreduce.job.name", f"{origin.code} on {origin.input}")[:200]
        builder.preload = ["mapreduce.compat.streaming.tasks", "mapreduce.tasks.commit"]
        splits = splits_of(list_inputs(arguments.all("input"), builder), conf)
        commands, map_tasks = (
            self._prepare(builder, len(splits)),
            share_among_tasks(splits, builder.engine.slots()),
        )
        try:
            output = builder.open_output(path_in(arguments.one("output")), origin, overwrite=False)
        except JobFailed as error:  # A command line has no keywords.
            raise JobFailed(str(error).replace("set overwrite=True", "remove it")) from None
        parts = tasks.PartWriter(output, self._compression, lazy=bool(arguments.all("lazyOutput")))

        mapper, budget_bytes = (
            tasks.Mapper(commands.get("mapper"), self._input_cut),
            builder.budget_bytes(None),
        )
        body: tasks.Map | tasks.MapOnly
        if self._reducers:
            combiner = tasks.Combiner(commands["combiner"], self._map_cut) if "combiner" in commands else None
            body = tasks.Map(
                mapper, combiner, self._shuffled_cut(), self._order, self._reducers, budget_bytes
            )
        else:
            body = tasks.MapOnly(mapper, self._map_cut._replace(joiner=self._reduce_cut.joiner), parts)
        last = builder.add(
            "map", body, map_tasks, speculate=conf.flag("mapreduce.map.speculative", default=True)
        )
        if self._reducers:
            reducer = commands.get("reducer"), self._aggregates
            reduce = tasks.Reduce(last, self._order, *reducer, self._reduce_cut, parts, budget_bytes)
            labelled = [Task(label=f"partition {number}") for number in range(self._reducers)]
            speculate = conf.flag("mapreduce.reduce.speculative", default=True)
            last = builder.add("reduce", reduce, labelled, [last], speculate=speculate)
        builder.add("commit", CommitParts((Destination(output, (last,)),)), 1, [last])

    def _command_for(self, role: str) -> str | None:
        command = self._arguments.one(role).strip()
        if role != "mapper" and (not self._reducers or (self._aggregates and command == "aggregate")):
            return None
        if not self._arguments.all(role) or hadoop_class(command) in _IDENTITIES:
            return None
        if _JAVA_CLASS.fullmatch(command) or command == "aggregate":
            refuse(f"-{role} {command}", "Give a command in place of a Java class.")
        if not command:
            raise JobFailed(f"-{role} needs a command.")
        return command

    def _shuffled_cut(self) -> Cut:
        cut = self._map_cut
        if self._commands["combiner"] and (cut.separator != cut.joiner or self._reduce_cut[:2] != Cut()[:2]):
            cut = self._reduce_cut._replace(joiner=cut.joiner)  # A combiner writes as a reducer does.
        if self._commands["reducer"]:
            return cut
        return cut._replace(joiner=b"\t" if self._aggregates else self._reduce_cut.joiner)

    def _prepare(self, builder: PlanBuilder, splits: int) -> dict[str, tasks.Command]:
        arguments, conf = self._arguments, self._conf
        listed = [*arguments.all("files", "cacheFile"), conf.text("mapreduce.job.cache.files")]
        files = linked([*arguments.all("file"), *_paths(listed)], builder)
        listed = [*arguments.all("archives", "cacheArchive"), conf.text("mapreduce.job.cache.archives")]
        archives = linked(_paths(listed), builder)
        of_job = {
            "mapreduce.job.name": builder.name,
            "mapreduce.job.maps": splits,
            "mapreduce.job.reduces": self._reducers,
            "mapreduce.output.fileoutputformat.outputdir": arguments.one("output"),
        }
        commands = {}
        for role, command in self._commands.items():
            if command:
                # A file that is sent along goes before a program of the same name.
                script = prepare("./" * (command.split()[0] in files) + for_bash(command), (), builder)
                links = files.keys() | archives
                named = {
                    name: file for name, file in script.files.files.items() if not _is_among(name, links)
                }
                script = replace(script, command=command, files=SideFiles(named | files))
                variables = as_variables(conf.properties | of_job) | self._variables(role)
                commands[role] = tasks.Command(script, variables, archives, self._may_fail)
        return commands

    def _variables(self, role: str) -> dict[str, str]:
        name = "mapreduce.reduce.env" if role == "reducer" else "mapreduce.map.env"
        listed = self._conf.text(name, self._conf.text("mapred.child.env")).split(",")
        return dict([*(assignment(text, name) for text in listed if text), *self._arguments.pairs("cmdenv")])


def _as_properties(arguments: Arguments) -> list[tuple[str, str]]:
    reducers = ["0"] if arguments.one("reducer") == "NONE" else arguments.all("numReduceTasks")
    return [
        *(("mapreduce.job.reduces", number) for number in reducers),
        *(("mapreduce.job.partitioner.class", name) for name in arguments.all("partitioner")),
    ]


def _check_formats(arguments: Arguments) -> None:
    supported = {
        "inputformat": ("TextInputFormat", "KeyValueTextInputFormat"),
        "outputformat": ("TextOutputFormat",),
        "inputreader": (),
        "io": ("text",),
        "fs": ("local", "file:///"),
        "dfs": ("local", "file:///"),
    }
    for option, values in supported.items():
        for value in arguments.all(option):
            if (hadoop_class(value) or value) not in values:
                refuse(f"-{option} {value}", f"It may be {' or '.join(values)}." if values else "")


def _input_cut(arguments: Arguments, conf: JobConf) -> Cut:
    """Only a format that has keys puts a separator in the mapper's input."""
    separator = conf.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator")
    cut = Cut(separator[:1], 1, conf.separator("stream.map.input.field.separator"))
    if hadoop_class(arguments.one("inputformat")) != "KeyValueTextInputFormat":
        return Cut()
    if conf.flag("stream.map.input.ignoreKey", default=False):
        refuse("-D stream.map.input.ignoreKey=true with KeyValueTextInputFormat")
    return cut


def _compression(conf: JobConf) -> str | None:
    if not conf.flag("mapreduce.output.fileoutputformat.compress", default=False):
        return None
    codec = conf.text(name := "mapreduce.output.fileoutputformat.compress.codec", "DefaultCodec")
    return _CODECS.get(hadoop_class(codec) or "") or refuse(
        f"-D {name}={codec}", f"{', '.join(_CODECS)} are."
    )


def _paths(texts: Sequence[str]) -> list[str]:
    return [path for text in texts for path in chain.from_iterable(paths_in(text))]


def _is_among(name: str, links: Collection[str]) -> bool:
    path = PurePosixPath(name)
    return any(str(each) in links for each in (path, *path.parents))
