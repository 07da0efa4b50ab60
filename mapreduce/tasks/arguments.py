"""The arguments that the planner gives to each task, as opposed to the body that a stage's tasks share."""

import pickle
from typing import Self

from framework.executor.context import TaskContext
from mapreduce.formats.streams.source import Split
from mapreduce.frozen import frozen


class Arguments:
    """A base for the frozen dataclasses that travel as `Task.args`, which the framework sees as bytes."""

    def encode(self) -> bytes:
        return pickle.dumps(self)

    @classmethod
    def decode(cls, args: bytes) -> Self:
        if not isinstance(arguments := pickle.loads(args), cls):
            raise TypeError(f"a task needs {cls.__name__}, but was given {type(arguments).__name__}")
        return arguments

    @classmethod
    def of(cls, task: TaskContext) -> Self:
        """Return the arguments of the running task."""
        return cls.decode(task.args)


@frozen
class Splits(Arguments):
    """The share of the input that a task reads, in order."""

    splits: list[Split]
