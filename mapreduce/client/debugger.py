"""`pdb=True`: runs the task that failed a job in this process, and opens the debugger where it fails.

With that option, a task that fails hands over its assignment and its input blocks to the client.
"""

import os
import pickle
import select
import sys
from collections.abc import Callable, Sequence
from contextlib import chdir, closing, suppress
from pathlib import Path
from traceback import format_exception_only
from types import TracebackType
from typing import Any, cast

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from framework.blocks import Block
from framework.errors import BlockLost, TaskError, WorkerFault, printable
from framework.executor.context import Site, TaskContext
from framework.plan import Load, Location
from framework.protocol import store_messages
from framework.protocol.orders import Serve, Use
from framework.views import JobView
from mapreduce.client.notebook import in_notebook
from mapreduce.core.errors import short_repr
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.store.access import CLIENT_SERVICE
from mapreduce.tasks import IN_THE_DEBUGGER
from mapreduce.tasks.calling.errors import is_library, is_our_file
from mapreduce.tasks.debugging.handover import SERVICE, Chunk, Inputs, has_frames_to_debug

# The task runs again under this id, worker name and address. No worker has that address, so the task takes
# none of its blocks for local, and asks `_Host.pull` for them all.
HERE = IN_THE_DEBUGGER
MOST_VARIABLES = 40


class Debugger:
    """Collects the inputs that failing tasks hand over to the client, and runs one of those tasks again."""

    def __init__(self, builder: PlanBuilder, serve: Serve) -> None:
        self._builder, self._serve = builder, serve
        self._folder = builder.storage.scratch.path
        self._inputs: dict[str, Inputs] = {}  # by attempt, since several may fail at once
        builder.storage.services[SERVICE] = self._receive

    def open(self, view: JobView, say: Callable[[str], None]) -> None:
        """Run the task that failed the job again, and open the debugger on its exception.

        Call it before the job is finalised, while the task can still read an `Items` input and stage parts.
        """
        if not (view.evidence and view.evidence.attempt in self._inputs):
            say("There is nothing to debug: no task has handed over an exception from your code.")
            return
        heading = view.error.partition("\n")[0]
        say(f"{heading}\nRunning that task again in this process, for the debugger.")
        inputs = self._inputs[view.evidence.attempt]
        assignment = replace(inputs.assignment, attempt=replace(inputs.assignment.attempt, id=HERE))
        host = _Host(inputs, self._file_of(view.evidence.attempt), self._serve)
        site = Site(worker=HERE, address=HERE, folder=self._folder, shared=self._builder.pack_inline())
        task = TaskContext(assignment, site, host)
        # The task may change the working directory, which is put back afterwards.
        with chdir(os.getcwd()), closing(task.blocks):
            try:
                pickle.loads(assignment.body).body(task)
            except (TaskError, BlockLost, WorkerFault, OSError) as error:
                if not (isinstance(error, TaskError) and has_frames_to_debug(error)):
                    say(f"It cannot run here: {error}")
                    return
                failure = error.__cause__
            else:
                say("It did not fail here. It may depend on its machine, on earlier tasks, or on chance.")
                return
            assert failure
            _post_mortem(failure, say)

    def _receive(self, payload: bytes) -> bytes:
        """Take a failing task's request: a chunk of its blocks, or the Inputs that describe them."""
        match msgspec.msgpack.decode(payload, type=Chunk | Inputs):
            case Chunk(attempt, offset, data):
                path = self._file_of(attempt)
                path.touch()
                # A write that fails shows later, in the blocks' checksums.
                with suppress(OSError), path.open("r+b") as file:
                    file.seek(offset)
                    file.write(data)
            case Inputs() as inputs:
                self._inputs[inputs.assignment.attempt.id] = inputs
        return b""

    def _file_of(self, attempt: str) -> Path:
        """Return the file that holds the blocks which an attempt has handed over."""
        return self._folder / f"blocks-{xxh3_64_hexdigest(attempt.encode())}"


class _Host:
    """Stands in for the task's worker: it has the blocks that were handed over, and serves requests here."""

    def __init__(self, inputs: Inputs, path: Path, serve: Serve) -> None:
        self._blocks = {
            (attempt, range(start, stop)): [replace(block, path=str(path)) for block in blocks]
            for attempt, start, stop, blocks in inputs.blocks
        }
        self._serve = serve

    def pull(self, sources: Sequence[Location], numbers: range, into: Path) -> list[Block]:
        """Return the blocks that were handed over for this read, where a worker would fetch them."""
        if any((source.attempt, numbers) not in self._blocks for source in sources):
            raise TaskError("it has come further than it did on its worker, and lacks the input for that.")
        return [block for source in sources for block in self._blocks[source.attempt, numbers]]

    def call(self, service: str, payload: bytes) -> bytes:
        # There is no worker here to answer for the store, so the client's own link to the store does.
        return self._serve(CLIENT_SERVICE if service == store_messages.SERVICE else service, payload)

    def progress(self, done_bytes: int, load: Load) -> None:
        pass

    def permits(self, use: Use) -> int | None:
        return use.wanted  # The job has ended, so no other task shares them.

    def watch(self) -> None:
        pass


def _post_mortem(error: BaseException, say: Callable[[str], None]) -> None:
    """Open the debugger on an exception. If nobody can type into one, print the variables instead."""
    say("".join(format_exception_only(error)).rstrip())
    stack = _users_stack(error)
    with suppress(NotImplementedError):  # A notebook's kernel raises this if nobody can type into it.
        if debugger := _choose_debugger():
            debugger.reset()
            debugger.interaction(None, stack)
            return
    while stack.tb_next:
        stack = stack.tb_next
    frame = stack.tb_frame
    say(f"There is no terminal for the debugger. The variables of {frame.f_code.co_name}() were:")
    for name, value in list(frame.f_locals.items())[:MOST_VARIABLES]:
        say(f"  {name} = {printable(short_repr(value))}")


def _users_stack(error: BaseException) -> TracebackType:
    """Return an error's traceback without our frames.

    It ends in the user's last frame, even if a library that was called there raised the error.
    """
    entries, entry = [], error.__traceback__
    while entry:
        if not is_our_file(entry.tb_frame.f_code.co_filename):
            entries.append(entry)
        entry = entry.tb_next
    own = [at for at, entry in enumerate(entries) if not is_library(entry.tb_frame.f_code.co_filename)]
    if own:
        entries = entries[: own[-1] + 1]
    stack = None
    for entry in reversed(entries):
        stack = TracebackType(stack, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    assert stack
    return stack


def _choose_debugger() -> Any:
    """Return a debugger for the notebook, the terminal or piped commands, or None if there is no input."""
    if in_notebook():
        from IPython.core.debugger import Pdb as NotebookPdb

        return NotebookPdb()
    from pdb import Pdb

    with suppress(AttributeError, OSError, ValueError):  # The program has closed or replaced a stream.
        if sys.stdin.isatty():
            return Pdb(stdout=None if sys.stdout.isatty() else sys.stderr, nosigint=True)
        # Commands may be piped in, but a pipe that stays silent must not hold the program up for ever.
        readable, _, _ = select.select([sys.stdin], [], [], 0)
        if readable and cast(Any, sys.stdin.buffer).peek(1):
            return Pdb(nosigint=True)
    return None
