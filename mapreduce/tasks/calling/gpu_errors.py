"""Tells two kinds of error by their text, which is all that the libraries for GPUs have in common."""

import re

# After one of these, every later call in the process fails too.
_SPOILING = re.compile(
    r"device-side assert|an illegal (memory access|instruction) was encountered|unspecified launch failure"
    r"|CUDA error: (misaligned address|the launch timed out)|CU(BLAS|DNN)_STATUS_EXECUTION_FAILED"
    r"|cudaError(Assert|IllegalAddress|LaunchFailure)|CUDA_ERROR_(ASSERT|ILLEGAL_ADDRESS|LAUNCH_FAILED)"
)
_OUT_OF_MEMORY = re.compile(
    r"out.?of.?memory|RESOURCE_EXHAUSTED|ResourceExhaustedError|ALLOC_FAILED"
    r"|(can't|failed to) allocate memory",
    re.IGNORECASE,
)


def spoils_gpu(error: BaseException) -> bool:
    """Return whether an error leaves the process's CUDA context unusable."""
    # An error such as KeyError or ValueError may only quote a record that has these words.
    return not isinstance(error, LookupError | ValueError) and bool(_SPOILING.search(str(error)))


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a call may have failed only because it was given too much at once."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(f"{type(error).__name__} {error}"))
