from mapreduce.formats.source import Split
from mapreduce.planning.splits import to_task
from mapreduce.storage.inputs import InputFile


def test_packed_files_are_read_where_most_of_their_bytes_are():
    files = [InputFile("a", "a", 1, None, ("x", "y")), InputFile("b", "b", 9, None, ("z", "w"))]
    assert to_task([Split(file, 0, file.size_bytes) for file in files]).near == ("z", "w")
