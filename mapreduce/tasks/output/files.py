"""Writes a file for each pair."""

from functools import partial
from typing import BinaryIO, cast

from msgspec.structs import replace

from framework.executor.context import TaskContext
from mapreduce.formats.base.writer import Unwritable
from mapreduce.formats.files import Files
from mapreduce.frozen import frozen
from mapreduce.tasks.output.batching import WriterBatches
from mapreduce.tasks.output.parts import Parts, hand_in, write_staged
from mapreduce.tasks.producer import Producer


@frozen
class FileForEach(Parts):
    """A sink whose parts are the files that a `Files` writer makes of the pairs."""

    def consume(self, producer: Producer, task: TaskContext) -> None:
        emitted = WriterBatches(producer, self.writer)
        with emitted.naming_the_record():
            for pairs in emitted:
                for index, (key, value) in enumerate(pairs):
                    try:
                        path, data = cast(Files, self.writer).file_of(key, value)
                    except ValueError as error:
                        raise Unwritable(index, str(error)) from None
                    hand_in(
                        replace(write_staged(self.output, 0, partial(_fill, data), task), path=path), task
                    )
                task.stats["records_written"] += len(pairs)


def _fill(data: bytes, stream: BinaryIO) -> int:
    stream.write(data)
    return 1
