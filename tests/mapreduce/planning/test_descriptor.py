import json
import os
import pickle
from pathlib import Path

import pytest

from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.storage.bucket import Bucket
from mapreduce.storage.commits import Permit, Siblings
from mapreduce.storage.folder import Folder
from mapreduce.storage.manifest import Origin
from mapreduce.storage.store.output import StoreFolder

NAME = os.fsdecode(b"caf\xe9")
CLAIM = (
    NAME,
    "job",
    Origin("in", "code"),
    Permit("partitions", ("earlier",), siblings=Siblings("a=1/b", b"\xff")),
)


@pytest.mark.parametrize(
    ("tag", "output"),
    [
        ("folder", Folder(*CLAIM, Path("/", NAME), True, False)),
        ("bucket", Bucket(*CLAIM)),
        ("store", StoreFolder(*CLAIM, "/out", "store")),
    ],
)
def test_a_descriptor_is_tagged_json_that_names_no_class_and_keeps_any_path(tag, output):
    descriptor = JobDescriptor([output], files=3, side_files={NAME})
    stored = descriptor.encode()
    assert JobDescriptor.decode(stored) == descriptor
    assert (json.loads(stored)["type"], json.loads(stored)["outputs"][0]["type"]) == ("job", tag)
    assert b"mapreduce" not in stored


def test_a_pickle_that_is_no_descriptor_of_format_1_is_refused():
    with pytest.raises(pickle.UnpicklingError, match=r"cannot hold builtins\.len"):
        JobDescriptor.decode(pickle.dumps(len))
