"""`mrjob.step`: the steps of a job."""

from collections.abc import Mapping
from typing import Any

from mapreduce.errors import JobFailed

ROLES = ("mapper", "combiner", "reducer")
_FORMS = ("", "_init", "_final", "_pre_filter", "_cmd")
PARTS = (*(role + form for role in ROLES for form in _FORMS), "mapper_raw")
INPUT, OUTPUT, GENERIC_ARGS = "<input>", "<output>", "<generic args>"

StepFailedException = JobFailed


class MRStep:
    """Its keywords are the names in `PARTS`, and `jobconf`."""

    def __init__(self, *, jobconf: Mapping[str, Any] | None = None, **parts: Any) -> None:
        if unknown := [name for name in parts if name not in PARTS]:
            raise TypeError(f"MRStep() got an unexpected keyword argument {unknown[0]!r}")
        if not parts:
            raise ValueError("MRStep() needs a mapper, a combiner or a reducer")
        self._parts = {name: part for name, part in parts.items() if part} | {"jobconf": jobconf or {}}
        clashes = [(f"{role}_cmd", name) for role in ROLES for name in PARTS if name.startswith(role)]
        for one, other in (*clashes, ("mapper_raw", "mapper"), ("mapper_raw", "mapper_pre_filter")):
            if one != other and self[one] and self[other]:
                raise ValueError(f"MRStep() takes either {one} or {other}, not both")

    def __getitem__(self, name: str) -> Any:
        return self._parts.get(name)

    def has(self, role: str) -> bool:
        return any(name.startswith(role) for name in self._parts)


class _ClusterStep:
    """A script can make one, so that its job is refused by the step's name and number."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


class JarStep(_ClusterStep):
    pass


class SparkStep(_ClusterStep):
    pass


class SparkJarStep(_ClusterStep):
    pass


class SparkScriptStep(_ClusterStep):
    pass
