"""Jobs that both mrjob and we run. The variable JOB names one."""

import os
from collections import Counter, namedtuple
from dataclasses import dataclass
from enum import IntEnum

from mrjob import protocol
from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.step import MRStep

Point = namedtuple("Point", "x y")
Level = IntEnum("Level", "LOW HIGH")


class Lines(MRJob):
    def mapper(self, key, line):
        yield key, line


class Types(MRJob):
    def mapper(self, _, line):
        for key in (7, 2.5, True, None, "é\t\x7f", 'q"\\', (1, (2, "a")), [1, [2, "a"]], {"b": 1, "a": ()}):
            yield key, ({3: Point(1, float("inf")), None: Level.HIGH}, 2**70, -0.0, "\ud83d\ude00")

    def reducer(self, key, values):
        yield repr(key), [repr(next(values)), sum(1 for _ in values)]


class ReprTypes(MRJob):
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = protocol.ReprProtocol

    def mapper(self, _, line):
        yield (len(line) % 3, b"\xff"), {line[:2]}

    def reducer(self, key, values):
        yield key, sorted(set().union(*values))


@dataclass
class Word:
    text: str


class Pickled(MRJob):
    INTERNAL_PROTOCOL = protocol.PickleProtocol
    OUTPUT_PROTOCOL = protocol.PickleValueProtocol

    def mapper(self, _, line):
        return [(len(text), Word(text)) for text in line.split()]

    def reducer(self, size, words):
        yield None, (size, max(word.text for word in words))


class SortedValues(MRJob):
    SORT_VALUES = True

    def mapper(self, _, line):
        for value in (len(line), line[:1], [len(line), "x"], None):
            yield len(line) % 2, value

    def combiner(self, key, values):
        yield from ((key, value) for value in values)

    def reducer(self, key, values):
        yield key, list(values)


class CombinerChangesShape(MRJob):
    def mapper(self, _, line):
        return [(word, len(line)) for word in line.split()]

    def combiner(self, word, sizes):
        sizes = list(sizes)
        yield word[:1], {"sum": sum(sizes), "n": len(sizes)}

    def reducer(self, letter, parts):
        yield letter, sorted(sum(map(Counter, parts), Counter()).items())


class RawBytes(MRJob):
    INPUT_PROTOCOL = INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = protocol.BytesProtocol

    def mapper(self, key, value):
        yield key[:1], (value or b"-") + b"\nextra\tline\r"

    def reducer(self, key, values):
        yield key, b"|".join(sorted(values))


class CommaProtocol:
    def read(self, line):
        key, _, value = line.decode().partition(",")
        return int(key), value

    def write(self, key, value):
        return f"{key},{value}".encode()


class OwnProtocol(MRJob):
    INTERNAL_PROTOCOL = CommaProtocol
    OUTPUT_PROTOCOL = protocol.RawProtocol

    def mapper(self, _, line):
        return [(len(word), word) for word in line.split()]

    def reducer(self, size, words):
        for word in words:
            yield str(size), word


class Steps(MRJob):
    JOBCONF = {"my.setting": "job", "my.flag": True, "my.other": "job"}

    def steps(self):
        return [
            MRStep(mapper_init=self.start, mapper=self.count, mapper_final=self.flush),
            MRStep(combiner=self.add, reducer=self.add, jobconf={"my.setting": "step"}),
            MRStep(mapper=self.label),
            MRStep(reducer=self.add),
        ]

    def start(self):
        self.counts = Counter()

    def count(self, _, line):
        self.counts.update(line.split())

    def flush(self):
        return self.counts.items()

    def add(self, key, counts):
        yield [key, jobconf_from_env("my.setting")], sum(counts)

    def label(self, key, count):
        yield [key, *map(jobconf_from_env, ("my.flag", "my.other")), os.environ["FROM_OPTION"]], count


class Commands(MRJob):
    def steps(self):
        return [
            MRStep(mapper_pre_filter="grep -a a", mapper=self.words, combiner_cmd="cat", reducer_cmd="uniq"),
            MRStep(mapper_cmd="sed 's/\"a/\"$A|/'"),
            MRStep(reducer_pre_filter="grep -v the", reducer=self.once),
        ]

    def words(self, _, line):
        return [(word, 1) for word in line.split()]

    def once(self, word, _):
        yield word, None


class CommandFirst(MRJob):
    def mapper_cmd(self):
        return ["tr", "a-z", "A-Z"]

    def reducer(self, key, lines):
        return ((key, line) for line in lines)


class Raw(MRJob):
    def mapper_raw(self, path, uri):
        with open(path, "rb") as file:
            yield uri, file.read().hex()
        os.remove(path)


class Uploads(MRJob):
    def configure_args(self):
        super().configure_args()
        self.add_file_arg("--table")
        self.add_passthru_arg("--times", type=int, default=1)

    def dirs(self):
        return ["folder#renamed"]

    def archives(self):
        return ["packed.tar.gz#unpacked"]

    def mapper_init(self):
        names = self.options.table, "table.txt", "other", "renamed/deep/.hidden", "unpacked/deep/.hidden"
        self.texts = [open(name).read() * self.options.times for name in names]  # noqa: SIM115

    def mapper(self, _, line):
        yield jobconf_from_env("map.input.file"), self.texts


if __name__ == "__main__":
    globals()[os.environ["JOB"]].run()
