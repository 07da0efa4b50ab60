"""`mrjob.compat`: Hadoop's settings, by their old names or their new ones."""

import os
from collections.abc import Mapping
from typing import Any

_NEW_NAMES = {
    "job.local.dir": "mapreduce.job.local.dir",
    "map.input.file": "mapreduce.map.input.file",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.tip.id": "mapreduce.task.id",
}
_OTHER_NAME = _NEW_NAMES | {new: old for old, new in _NEW_NAMES.items()}


def translate_jobconf_for_all_versions(variable: str) -> list[str]:
    return sorted({variable, _OTHER_NAME.get(variable, variable)})


def jobconf_from_env(variable: str, default: Any = None) -> Any:
    """A setting of the running task, such as `mapreduce.map.input.file`."""
    for name in (variable, _OTHER_NAME.get(variable, variable)):
        if (value := os.environ.get(name.replace(".", "_"))) is not None:
            return value
    return default


def jobconf_from_dict(jobconf: Mapping[str, Any], name: str, default: Any = None) -> Any:
    return jobconf.get(name, jobconf.get(_OTHER_NAME.get(name, name), default))
