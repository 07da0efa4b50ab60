"""What the planner tells a job's tasks about being kept and reused. `tasks/reuse` acts on it."""

import msgspec

from mapreduce.shipping.reuse.fingerprint import JobCode, Scope


class Lineage(msgspec.Struct, frozen=True):
    """Says which step one of the job's bodies belongs to, and what it follows from."""

    step: str
    kind: str  # the kind of stage that has this body, such as "map"
    reads: tuple[int, ...]  # the indices of the bodies that make its input
    is_cached: bool  # Its step has cache=True.
    is_minor: bool = False  # It only prepares the work of other stages, as counting lines does.


class Keeping(msgspec.Struct):
    """Holds what a job's tasks know of how they are kept and reused. It travels in the code bundle."""

    identity: str = ""  # the same for each run of the job
    name: str = ""
    slots: int = 0  # the number of slots that the input was divided for
    resumes: bool = False  # The job was run with `resume`.
    recomputes: bool = False  # The cache is renewed, and not read.
    bodies: list[Lineage] = []
    surveys: set[str] = set()  # stages that only tell a task more of its own file
    contents: dict[str, bytes] = {}  # by location, the digests of the side files that are compared by content
    outputs: list[str] = []  # the folders that the job writes
    # These are filled in when the job's code is packed.
    code: JobCode | None = None
    scope: Scope = Scope()
