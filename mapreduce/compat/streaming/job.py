"""A Streaming job as a plan. All that it cannot honour is refused before any input is listed."""

from collections.abc import Sequence

from framework.plan import Task
from mapreduce.compat.streaming import aggregate, tasks
from mapreduce.compat.streaming.arguments import Arguments, path_in
from mapreduce.compat.streaming.commands import Commands
from mapreduce.compat.streaming.inputs import list_inputs, share_among_tasks, splits_of
from mapreduce.compat.streaming.jobconf import JobConf, hadoop_class, refuse
from mapreduce.compat.streaming.keys import Cut, key_order, output_cut
from mapreduce.config import MOST_PARTITIONS
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.manifest import Origin
from mapreduce.tasks.output.commit import CommitParts, Destination
from mapreduce.tasks.shipped import StageBody

_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bz2", "ZStandardCodec": "zstd"}


class StreamingJob:
    def __init__(self, words: Sequence[str]) -> None:
        self._arguments = arguments = Arguments(words)
        if not (arguments.all("input") and arguments.all("output")):
            raise JobFailed("A job needs -input and -output. See `mapreduce streaming -help`.")
        _check_formats(arguments)
        self._conf = conf = JobConf([*arguments.properties(), *_as_properties(arguments)])
        self._reducers = conf.number("mapreduce.job.reduces", 1, most=MOST_PARTITIONS)
        self._commands = Commands(arguments, conf, reduces=self._reducers > 0)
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
        builder.reuse.folders = [arguments.one("output")]
        builder.preload = ["mapreduce.compat.streaming.tasks", "mapreduce.tasks.output.commit"]
        splits = splits_of(list_inputs(arguments.all("input"), builder), conf)
        of_job = {
            # Not our own name for it, which has the reducer in it and would keep maps from being reused.
            "mapreduce.job.name": conf.text("mapreduce.job.name", "streamjob"),
            "mapreduce.job.maps": len(splits),
            "mapreduce.job.reduces": self._reducers,
            "mapreduce.input.fileinputformat.inputdir": ",".join(arguments.all("input")),
            "mapreduce.output.fileoutputformat.outputdir": arguments.one("output"),
        }
        commands, reducers_scripts = self._commands.prepare(builder, of_job)
        try:
            output = builder.open_output(path_in(arguments.one("output")), origin, overwrite=False)
        except JobFailed as error:  # A command line has no keywords.
            raise JobFailed(str(error).replace("set overwrite=True", "remove it")) from None
        parts = tasks.PartWriter(output, self._compression, lazy=bool(arguments.all("lazyOutput")))
        budget_bytes = builder.budget_bytes(None)

        def add(phase: str, body: StageBody, each: list[Task], *reads: str) -> str:
            speculate = conf.flag(f"mapreduce.{phase}.speculative", default=True)
            return builder.add(phase, body, each, reads, speculate=speculate)

        body = self._map_body(commands, parts, budget_bytes)
        last = add("map", body, share_among_tasks(splits, reducers_scripts, builder.reuse.slots))
        if self._reducers:
            reducer = commands.get("reducer"), self._commands.aggregates
            body = tasks.Reduce(last, self._order, *reducer, self._reduce_cut, parts, budget_bytes)
            last = add("reduce", body, [Task(label=f"partition {n}") for n in range(self._reducers)], last)
        destination = Destination(output, (last,), hides_manifest=True)
        builder.add("commit", CommitParts((destination,)), 1, [last], role="minor")

    def _map_body(
        self, commands: dict[str, tasks.Command], parts: tasks.PartWriter, budget_bytes: int
    ) -> StageBody:
        mapper, cut, combiner = tasks.Mapper(commands.get("mapper"), self._input_cut), self._map_cut, None
        if not self._reducers:
            return tasks.MapOnly(mapper, cut._replace(joiner=self._reduce_cut.joiner), parts)
        if "combiner" in commands:
            combiner = tasks.Combiner(commands["combiner"], cut)
            # It writes as a reducer does. Where that is not spelt out, it keeps all the fields of its keys.
            if cut.separator != cut.joiner or self._reduce_cut._replace(joiner=b"\t") != Cut():
                cut = self._reduce_cut._replace(joiner=cut.joiner)
        if "reducer" not in commands:
            cut = cut._replace(
                joiner=aggregate.JOINER if self._commands.aggregates else self._reduce_cut.joiner
            )
        return tasks.Map(mapper, combiner, cut, self._order, self._reducers, budget_bytes)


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


def _input_cut(arguments: Arguments, conf: JobConf) -> Cut | None:
    """Only a format that has keys puts a separator in the mapper's input."""
    separator = conf.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator")
    cut = Cut(separator[:1], 1, conf.separator("stream.map.input.field.separator"))
    if hadoop_class(arguments.one("inputformat")) != "KeyValueTextInputFormat":
        return None
    if conf.flag("stream.map.input.ignoreKey", default=False):
        refuse("-D stream.map.input.ignoreKey=true with KeyValueTextInputFormat")
    return cut


def _compression(conf: JobConf) -> str | None:
    if not conf.flag("mapreduce.output.fileoutputformat.compress", default=False):
        return None
    codec = conf.text(name := "mapreduce.output.fileoutputformat.compress.codec", "DefaultCodec")
    if (kind := hadoop_class(codec)) not in _CODECS:
        refuse(f"-D {name}={codec}", f"It may be {' or '.join(_CODECS)}.")
    return _CODECS[kind]
