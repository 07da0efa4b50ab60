"""The checks by which contenders must agree ignore the layout of an answer, and notice its content."""

from benchmarks import answers
from tests.support.programs import write


def output(folder, text):
    return write(folder / "part-0.jsonl", text.encode()).parent


def test_counts_agree_whether_or_not_their_words_are_escaped(tmp_path):
    ours = answers.escaped_counts(output(tmp_path / "ours", "a\\tb\t2\n\t7\nc\\\\t\t1\n"))
    assert ours == answers.counts(output(tmp_path / "same", "c\\t\t1\na\tb\t2\n\t7\n"))
    assert ours != answers.counts(output(tmp_path / "swapped", "c\\t\t2\na\tb\t1\n\t7\n"))


def test_documents_agree_in_any_order_of_fields_and_with_any_escapes(tmp_path):
    ours = answers.documents(output(tmp_path / "ours", '{"id":1,"text":"é/"}\n{"id":2,"text":""}\n'))
    same = '{"id": 2, "text": ""}\n{"text": "\\u00e9\\/", "id": 1}\n'
    assert ours == answers.documents(output(tmp_path / "same", same))
    assert ours != answers.documents(output(tmp_path / "changed", same.replace("e9", "e8")))
    assert ours != answers.documents(output(tmp_path / "shorter", '{"id":1,"text":"é/"}\n'))


def test_statistics_may_differ_only_in_their_last_digits(tmp_path):
    found = answers.statistics(output(tmp_path, 'Zürich\t{"min":-1.5,"mean":0.30000000000000004}\n'))
    station = "Zürich".encode()
    assert answers.statistics_agree({station: {"min": -1.5, "mean": 0.3}}, found)
    assert not answers.statistics_agree({station: {"min": -1.5, "mean": 0.300001}}, found)
    assert not answers.statistics_agree({b"Zurich": {"min": -1.5, "mean": 0.3}}, found)
