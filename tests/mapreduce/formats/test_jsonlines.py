from mapreduce.formats import JsonLines
from tests.support.reading import sweep, values


def test_joined_files_may_each_have_a_byte_order_mark():
    text = '\ufeff1\r\n\ufeff\r\n\ufeff"\ufeff"\r\n'
    for size in sweep(text):
        assert values(JsonLines(), text, size) == [1, "\ufeff"]
