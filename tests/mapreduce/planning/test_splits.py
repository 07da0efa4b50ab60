from mapreduce.formats.streams.source import Split
from mapreduce.planning.splits import to_task
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.local import LocalStamp


def test_packed_files_are_read_where_most_of_their_bytes_are():
    stamp = LocalStamp("host", 1, 2, 3)
    files = [InputFile("a", "a", 1, stamp, ("x", "y")), InputFile("b", "b", 9, stamp, ("z", "w"))]
    assert to_task([Split(file, 0, file.size_bytes) for file in files]).near == ("z", "w")
