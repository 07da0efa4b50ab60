"""Turns a Hadoop Streaming job into a plan. What is not supported is refused before any input is listed."""

from collections.abc import Sequence
from dataclasses import replace

from framework.plan import Task
from mapreduce.commands.line_job import LineJob, add_commit, remedies
from mapreduce.commands.line_tasks import PartWriter
from mapreduce.compat.streaming import aggregate
from mapreduce.compat.streaming.arguments import CommandLine, path_in
from mapreduce.compat.streaming.commands import Commands, Prepared
from mapreduce.compat.streaming.inputs import list_inputs, share_among_tasks, splits_of
from mapreduce.compat.streaming.jobconf import JobConf, hadoop_class, refuse
from mapreduce.compat.streaming.keys import Cut, key_order, output_cut
from mapreduce.compat.streaming.tasks import (
    AsHadoop,
    Combiner,
    MapAndCombine,
    MapOnly,
    SplitMapper,
    StreamingReducer,
)
from mapreduce.config import MOST_PARTITIONS
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.manifest import Origin

_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bz2", "ZStandardCodec": "zstd"}
REMEDIES = remedies(
    hot_key="Add a -combiner, or have the mapper salt the key to spread it over reducers.",
    large_partition="Raise -numReduceTasks, or if a few keys have large values, salt those keys.",
)


class StreamingJob:
    """Reads a Hadoop Streaming command line, and plans it as a line job."""

    def __init__(self, words: Sequence[str]) -> None:
        self._arguments = arguments = CommandLine(words)
        if not (arguments.all("input") and arguments.all("output")):
            raise JobFailed("A job needs -input and -output. See `mapreduce streaming -help`.")
        _check_formats(arguments)
        self._conf = conf = JobConf([*arguments.properties(), *_as_properties(arguments)])
        self._reducers = conf.number("mapreduce.job.reduces", 1, most=MOST_PARTITIONS)
        self._commands = Commands(arguments, conf, reduces=self._reducers > 0)
        self._order = key_order(conf)
        self._compression = _compression(conf)

        # A `Cut` says where a line is divided into key and value, and its joiner what then goes between them.
        joiner = conf.separator("mapreduce.output.textoutputformat.separator", may_be_empty=True)
        self._input_cut = _input_cut(arguments, conf)
        self._map_cut = output_cut(conf, "map", conf.separator("stream.reduce.input.field.separator"))
        self._reduce_cut = output_cut(conf, "reduce", joiner)
        conf.refuse_the_rest()

    def plan(self, builder: PlanBuilder) -> None:
        """Add the stages that map, reduce and commit."""
        arguments = self._arguments
        code = ", ".join(filter(None, (arguments.one("mapper"), arguments.one("reducer")))) or "identity"
        origin = Origin(", ".join(arguments.all("input")), code)
        builder.name = self._conf.text("mapreduce.job.name", f"{origin.code} on {origin.input}")[:200]
        builder.reuse.folders = [arguments.one("output")]
        builder.preload = [MapOnly.__module__, "mapreduce.tasks.output.commit"]
        builder.remedies = REMEDIES
        splits = splits_of(list_inputs(arguments.all("input"), builder), self._conf)
        commands = self._commands.prepare(builder, self._job_properties(maps=len(splits)))
        parts = self._open_output(origin, builder)
        tasks = share_among_tasks(splits, commands.reducers_scripts, builder.reuse.slots)
        if self._reducers:
            last = self._line_job(commands, tasks, parts, builder.budget_bytes(None)).add_stages(builder)
        else:
            mapper = SplitMapper(commands.mapper, self._input_cut)
            # With no reduce tasks, the mappers write the parts, so their lines get the output's joiner.
            body = MapOnly(mapper, self._map_cut._replace(joiner=self._reduce_cut.joiner), parts)
            last = builder.add("map", body, tasks, speculate=self._speculates("map"))
        add_commit(builder, last, parts.output, hides_manifest=True)

    def _job_properties(self, *, maps: int) -> dict[str, object]:
        """Return the properties that Hadoop sets by itself for every task of a job."""
        return {
            # Our own name for the job has the reducer in it, which would stop maps from being reused.
            "mapreduce.job.name": self._conf.text("mapreduce.job.name", "streamjob"),
            "mapreduce.job.maps": maps,
            "mapreduce.job.reduces": self._reducers,
            "mapreduce.input.fileinputformat.inputdir": ",".join(self._arguments.all("input")),
            "mapreduce.output.fileoutputformat.outputdir": self._arguments.one("output"),
        }

    def _open_output(self, origin: Origin, builder: PlanBuilder) -> PartWriter:
        try:
            output = builder.open_output(path_in(self._arguments.one("output")), origin, overwrite=False)
        except JobFailed as error:  # The remedy names a Python keyword, which a command line lacks.
            raise JobFailed(str(error).replace("set overwrite=True", "remove it")) from None
        return PartWriter(output, self._compression, skips_empty=bool(self._arguments.all("lazyOutput")))

    def _line_job(
        self, commands: Prepared, tasks: list[Task], parts: PartWriter, budget_bytes: int
    ) -> LineJob:
        """Return the map and reduce stages of a job that has reduce tasks."""
        combiner = None
        if commands.combiner:
            combiner = Combiner(commands.combiner, replace(self._order, cut=self._map_cut))
        return LineJob(
            map_tasks=tasks,
            mapper=MapAndCombine(SplitMapper(commands.mapper, self._input_cut), combiner),
            order=replace(self._order, cut=self._shuffled_cut(commands)),
            partitioning=AsHadoop(self._reducers),
            reducer=StreamingReducer(commands.reducer, self._commands.aggregates, self._reduce_cut),
            parts=parts,
            budget_bytes=budget_bytes,
            speculates_maps=self._speculates("map"),
            speculates_reduces=self._speculates("reduce"),
        )

    def _shuffled_cut(self, commands: Prepared) -> Cut:
        """Return how to cut the lines that are shuffled, with the joiner that their reducer expects."""
        cut = self._map_cut
        if commands.combiner:
            # A combiner's output is cut as a reducer's is. If the job sets no separators or fields that call
            # for that, the mapper's cut stays, so that the combiner's keys still have all their fields.
            is_spelt_out = cut.separator != cut.joiner or self._reduce_cut._replace(joiner=b"\t") != Cut()
            if is_spelt_out:
                cut = self._reduce_cut._replace(joiner=cut.joiner)
        if commands.reducer:
            return cut
        # With no command to reduce them, the lines go to `aggregate`, or else straight into the output.
        joiner = aggregate.SHUFFLE_SEPARATOR if self._commands.aggregates else self._reduce_cut.joiner
        return cut._replace(joiner=joiner)

    def _speculates(self, phase: str) -> bool:
        return self._conf.flag(f"mapreduce.{phase}.speculative", default=True)


def _as_properties(arguments: CommandLine) -> list[tuple[str, str]]:
    """Return the properties that options such as -numReduceTasks stand for."""
    reducers = ["0"] if arguments.one("reducer") == "NONE" else arguments.all("numReduceTasks")
    return [
        *(("mapreduce.job.reduces", number) for number in reducers),
        *(("mapreduce.job.partitioner.class", name) for name in arguments.all("partitioner")),
    ]


def _check_formats(arguments: CommandLine) -> None:
    """Refuse any format but lines of text, and any default file system but the local one."""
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


def _input_cut(arguments: CommandLine, conf: JobConf) -> Cut | None:
    """Return how to cut the input's lines for the mapper, or None if their format has no keys."""
    separator = conf.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator")
    joiner = conf.separator("stream.map.input.field.separator")
    if hadoop_class(arguments.one("inputformat")) != "KeyValueTextInputFormat":
        return None
    if conf.flag("stream.map.input.ignoreKey", default=False):
        refuse("-D stream.map.input.ignoreKey=true with KeyValueTextInputFormat")
    return Cut(separator[:1], fields=1, joiner=joiner)


def _compression(conf: JobConf) -> str | None:
    """Return our name for the codec that the output is to be compressed with, if any."""
    if not conf.flag("mapreduce.output.fileoutputformat.compress", default=False):
        return None
    name = "mapreduce.output.fileoutputformat.compress.codec"
    codec = conf.text(name, "DefaultCodec")
    kind = hadoop_class(codec)
    if kind not in _CODECS:
        refuse(f"-D {name}={codec}", f"It may be {' or '.join(_CODECS)}.")
    return _CODECS[kind]
