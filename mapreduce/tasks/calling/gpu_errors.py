"""Tells two kinds of error by their text, which is all that the libraries for GPUs have in common."""

import re
from collections.abc import Iterator

LONGEST_CHAIN = 10

# After one of these, every later call in the process fails too.
_SPOILING = re.compile(
    r"device-side assert|an illegal (memory access|instruction) was encountered|unspecified launch failure"
    r"|CUDA error: (misaligned address|the launch timed out)|CU(BLAS|DNN)_STATUS_EXECUTION_FAILED"
    r"|cudaError(Assert|IllegalAddress|LaunchFailure)|CUDA_ERROR_(ASSERT|ILLEGAL_ADDRESS|LAUNCH_FAILED)"
)
_OUT_OF_MEMORY = re.compile(
    r"^MemoryError |out.?of.?memory|RESOURCE_EXHAUSTED|ResourceExhaustedError|ALLOC_FAILED"
    r"|(can't|failed to) allocate memory",
    re.IGNORECASE,
)


def spoils_gpu(error: BaseException) -> bool:
    """Return whether an error leaves the process's CUDA context unusable."""
    # An error such as KeyError or ValueError may only quote a record that has these words.
    others = (each for each in _chain_of(error) if not isinstance(each, LookupError | ValueError))
    return any(_SPOILING.search(str(each)) for each in others)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a call may have failed only because it was given too much at once."""
    return any(_OUT_OF_MEMORY.search(f"{type(each).__name__} {each}") for each in _chain_of(error))


def _chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, and those that it was raised for, since the user's code may wrap a library's."""
    for _ in range(LONGEST_CHAIN):
        if error is None:
            return
        yield error
        error = error.__context__ if error.__cause__ is None else error.__cause__
