"""`mrjob.step`: the steps of a job."""

from collections.abc import Mapping
from typing import Any

from mapreduce.errors import JobFailed

ROLES = ("mapper", "combiner", "reducer")
# Each role has five parts, named by these suffixes: its main function, the functions that run before and
# after that, a command that filters its input, and a command that takes its place.
_FORMS = ("", "_init", "_final", "_pre_filter", "_cmd")
PARTS = (*(role + form for role in ROLES for form in _FORMS), "mapper_raw")
INPUT, OUTPUT, GENERIC_ARGS = "<input>", "<output>", "<generic args>"

StepFailedException = JobFailed


class MRStep:
    """Holds the functions and commands of one step. Its keywords are the names in `PARTS`, and `jobconf`."""

    def __init__(self, *, jobconf: Mapping[str, Any] | None = None, **parts: Any) -> None:
        if unknown := [name for name in parts if name not in PARTS]:
            raise TypeError(f"MRStep() got an unexpected keyword argument {unknown[0]!r}")
        if not parts:
            raise ValueError("MRStep() needs a mapper, a combiner or a reducer")
        self._parts = {name: part for name, part in parts.items() if part} | {"jobconf": jobconf or {}}
        # A command takes the place of all the other parts of its role.
        clashes = [(f"{role}_cmd", name) for role in ROLES for name in PARTS if name.startswith(role)]
        for one, other in (*clashes, ("mapper_raw", "mapper"), ("mapper_raw", "mapper_pre_filter")):
            if one != other and self[one] and self[other]:
                raise ValueError(f"MRStep() takes either {one} or {other}, not both")

    def __getitem__(self, name: str) -> Any:
        return self._parts.get(name)

    def has(self, role: str) -> bool:
        """Return whether the step has any part of this role, even if it is only an `_init` or a filter."""
        return any(name.startswith(role) for name in self._parts)


class _ClusterStep:
    """Stands for a step that needs Hadoop or Spark. A script can make one, and its job is then refused."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


class JarStep(_ClusterStep):
    """Stands for a step that runs a Java program on Hadoop."""


class SparkStep(_ClusterStep):
    """Stands for a step that runs a method of the job on Spark."""


class SparkJarStep(_ClusterStep):
    """Stands for a step that runs a Java program on Spark."""


class SparkScriptStep(_ClusterStep):
    """Stands for a step that runs another script on Spark."""
