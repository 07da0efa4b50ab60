"""`mrjob.compat`: Hadoop's settings, by their old names or their new ones."""

import os
from collections.abc import Mapping
from typing import Any

from mapreduce.compat.mrjob.top_level import TOP_LEVEL
from mapreduce.compat.properties import NEW_NAMES, OLD_NAMES

_OTHER_NAME = NEW_NAMES | OLD_NAMES


def translate_jobconf_for_all_versions(variable: str) -> list[str]:
    """Return the names that a setting has in the versions of Hadoop."""
    return sorted({variable, _OTHER_NAME.get(variable, variable)})


def jobconf_from_env(variable: str, default: Any = None) -> Any:
    """Return a setting of the running task, such as `mapreduce.map.input.file`."""
    for name in (variable, _OTHER_NAME.get(variable, variable)):
        TOP_LEVEL.note_variable(name.replace(".", "_"))
        if (value := os.environ.get(name.replace(".", "_"))) is not None:
            return value
    return default


def jobconf_from_dict(jobconf: Mapping[str, Any], name: str, default: Any = None) -> Any:
    """Return a setting from a mapping, which may have it under either of its names."""
    return jobconf.get(name, jobconf.get(_OTHER_NAME.get(name, name), default))
