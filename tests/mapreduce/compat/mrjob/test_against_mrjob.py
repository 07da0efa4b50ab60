"""The same script, options and input must give the same lines on mrjob itself."""

import bz2
import gzip
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.programs import command, python, write

pytestmark = pytest.mark.peers

JOBS = Path(__file__).with_name("jobs.py")
INPUTS = {
    "odd.txt": b"\xef\xbb\xbfa bom\r\nbare\rreturn\ncaf\xe9 \xc3\xa9\ncaf\xc3\xa9\r\r\n\n\0a\tb\tc\nno end\r",
    "words.txt.gz": gzip.compress(b"the cat and the hat\nand a bat\n" * 6),
    "more.txt.bz2": bz2.compress(b"a rat\n"),
    "empty.txt": b"",
}


@pytest.fixture(scope="module")
def examples():
    if python("-c", "import mrjob.job", check=False).returncode:
        pytest.skip("mrjob is not installed, or cannot be imported on this Python")
    return Path(find_spec("mrjob").origin).with_name("examples")


def agree(script, *arguments, runner="inline", env=None):
    """mrjob prints its parts in no set order, so the lines are compared in any."""
    theirs = python(script, *arguments, "-r", runner, "--no-conf", "--num-cores", 1, env=env, text=False)
    ours = command("mrjob", script, *arguments, env=env, text=False)
    assert theirs.stdout
    assert sorted(ours.stdout.split(b"\n")) == sorted(theirs.stdout.split(b"\n"))


@pytest.mark.parametrize(
    "job",
    "Lines Types ReprTypes Pickled SortedValues CombinerChangesShape RawBytes OwnProtocol Steps".split(),  # noqa: SIM905
)
def test_python_jobs(examples, work, job):
    inputs = [write(name, content) for name, content in INPUTS.items()]
    agree(JOBS, *inputs, "--cmdenv", "FROM_OPTION=a b", "-D", "my.other=option", env={"JOB": job})


@pytest.mark.parametrize("job", ["Commands", "CommandFirst", "Raw"])
def test_commands_and_whole_files(examples, work, job):
    inputs = [write(name, content) for name, content in INPUTS.items()]
    agree(JOBS, *inputs, runner="local", env={"JOB": job, "LC_ALL": "C"})


def test_files_folders_and_archives(examples, work):
    write("folder/deep/.hidden", "hidden")
    shutil.make_archive("packed", "gztar", "folder")
    options = "--table", write("data/table.txt", "table"), "--files", f"{write('x.txt', 'x')}#other"
    agree(JOBS, write("in.txt", "a\n"), *options, "--times", 2, runner="local", env={"JOB": "Uploads"})


@pytest.mark.parametrize(
    "example",
    [
        "mr_count_lines_by_file",
        "mr_count_lines_right",
        "mr_grep -e the",
        "mr_log_sampler --sample-size 100000",
        "mr_most_used_word",
        "mr_next_word_stats",
        "mr_text_classifier",
        "mr_wc",
        "mr_word_freq_count",
        "mr_words_containing_u_freq_count",
    ],
)
def test_its_examples(examples, work, example):
    name, *options = example.split()
    documents = examples / "docs-to-classify"
    inputs = sorted(documents.iterdir())[:: 1 if "classifier" in name else 4]
    runner = "local" if name in ("mr_grep", "mr_words_containing_u_freq_count") else "inline"
    seeded = {"PYTHONHASHSEED": "0"}  # The classifier writes sets out in their own order.
    agree(examples / f"{name}.py", *options, *inputs, runner=runner, env=seeded)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("mr_boom", "BOOM"),
        ("mr_nick_nack", "HADOOP_OUTPUT_FORMAT"),
        ("mr_spark_wordcount", "SparkStep"),
        ("mr_spark_wordcount_script", "SparkScriptStep"),
    ],
)
def test_its_examples_that_must_fail(examples, work, name, reason):
    done = command("mrjob", examples / f"{name}.py", write("in.txt", "a\n"), check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert reason in done.stderr
