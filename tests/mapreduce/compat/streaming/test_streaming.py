import glob
import gzip
import io
import os
import random
import re
import tarfile
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from mapreduce import JobFailed, MapReduce, mapreduce
from mapreduce.compat.streaming.job import StreamingJob
from tests.support.programs import write

LIB = "org.apache.hadoop.mapred.lib"
WORDS = """awk '{ for (i = 1; i <= NF; i++) print $i "\\t1" }'"""
SUM = """#!/bin/sh
exec awk -F'\t' '$1 != key { if (NR > 1) print key "\t" n; key = $1; n = 0 }
{ n += $2 } END { print key "\t" n }'
"""
ADDRESSES = "11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n11.14.2.2\n"
DOTTED = ("-D", "stream.map.output.field.separator=.", "-D", "map.output.key.field.separator=.")


def tabbed(*parts):
    """Return the parts with the tab that Hadoop puts after each line that has none."""
    return [re.sub(rb"(?m)^([^\t\n]*)\n", rb"\1\t\n", part) for part in parts]


@pytest.fixture
def streaming(fm):
    """Returns the parts."""

    def run(*options, text=None, **settings):
        if text is not None:
            write("in/a", text)
        fm("streaming", "-input", "in", "-output", "out", *options, **settings)
        return [path.read_bytes() for path in sorted(Path("out").glob("part-*"))]

    return run


@pytest.fixture
def refusal(fm):
    def run(*options):
        ran = fm("streaming", "-input", "in", "-output", "out", *options, check=False)
        assert ran.status
        assert not list(Path().glob("out/*"))
        return ran.err

    write("in/a", "a\n")
    return run


@pytest.mark.parametrize("combiner", [(), ("-combiner", "sum.sh")])
def test_a_word_count_is_sorted_within_each_part(streaming, combiner):
    words = random.Random(0).choices([f"wörd{number}" for number in range(300)], k=5000)
    write("scripts/sum.sh", SUM)  # It is not executable here.
    options = ("-mapper", WORDS, *combiner, "-reducer", "sum.sh", "-file", "scripts/sum.sh")
    parts = streaming("-Dmapred.map.tasks=3", *options, "-numReduceTasks", 3, text="\n".join(words))
    lines = [part.decode().splitlines() for part in parts]
    assert [bool(each) and each == sorted(each) for each in lines] == [True] * 3
    assert sorted(line for each in lines for line in each) == sorted(
        f"{w}\t{n}" for w, n in Counter(words).items()
    )


def test_there_is_one_reducer_unless_more_are_asked_for_and_an_idle_one_writes_nothing(streaming):
    write("in/b", "c\n")
    assert streaming("-reducer", "wc -l", text="a\nb\n") == [b"3\t\n"]
    assert (
        sorted(streaming("-reducer", "wc -l", "-jobconf", "mapred.reduce.tasks=4")) == [b""] + [b"1\t\n"] * 3
    )
    assert streaming("-reducer", "wc -l", "-numReduceTasks", 4, "-lazyOutput") == [b"1\t\n"] * 3


@pytest.mark.parametrize("options", [("-reducer", "NONE"), ("-reducer", "cat"), ("-combiner", "cat")])
def test_bytes_pass_unchanged_and_values_keep_their_order(streaming, options):
    lines = [b"", b"\0\t2", b"\0\t1", b"\1", b"a", b"a\t", b"a\t\xff\t", b"a\0", b"a b"]
    lines += [b"k\t%d" % number for number in range(100_000)]
    write("in/$(x) b'c", b"\n".join([*lines, b"\xff"]))
    assert streaming("-mapper", "cat", *options) == tabbed(b"\n".join([*lines, b"\xff\n"]))


@pytest.mark.parametrize("text", [b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb", b"a\rb\r"])
def test_line_ends_and_a_byte_order_mark_are_taken_out_as_by_hadoop(streaming, text):
    write("in/a.txt", text)
    assert streaming("-mapper", r"sed 's/$/!\r/'", "-reducer", "sed s/$/?/") == [b"a!\t?\nb!\t?\n"]


def test_with_no_reducers_each_split_has_a_part_and_knows_its_place(streaming):
    write("in/a", "1\n2\n3\n4\n")
    write("in/b.gz", gzip.compress(b"5\n6\n"))
    write("in/c", "")
    write("in/_SUCCESS", "")
    show = "sh -c 'echo ${map_input_file##*/} $mapreduce_map_input_start $mapreduce_task_partition $(cat)'"
    options = ("-mapper", show, "-numReduceTasks", 0)
    assert streaming(*options) == tabbed(b"a 0 0 1 2 3 4\n", b"b.gz 0 1 5 6\n", b"c 0 2\n")
    small = (*options, "-D", "mapreduce.input.fileinputformat.split.maxsize=4")
    assert streaming(*small)[:3] == tabbed(b"a 0 0 1 2\n", b"a 4 1 3 4\n", b"b.gz 0 2 5 6\n")
    assert len(streaming(*small, "-D", "mapred.min.split.size=9223372036854775807")) == 3


def test_a_large_file_is_split_with_no_option(streaming, monkeypatch):
    monkeypatch.setattr("mapreduce.compat.streaming.inputs.WHOLE_FILE_BYTES", 60)
    assert streaming("-mapper", "wc -l", "-reducer", "NONE", text="a\n" * 100) == [b"25\t\n"] * 4


def test_inputs_may_be_repeated_listed_and_in_braces(streaming):
    for name in ("b", "c", "d1", "d2", "e"):
        write(name, f"{name}\n")
    parts = streaming("-input", "b,d{1,2,3}", "c", "-input", f"file:{os.getcwd()}/b", text="a\n")
    assert parts == tabbed(b"a\nb\nb\nc\nd1\nd2\n")


def test_separators_are_replaced_after_the_key(streaming):
    text = "b::1::x::y\na::2::z\nc\n"
    cut = ("-D", "stream.map.output.field.separator=::", "-D", "stream.num.map.output.key.fields=2")
    assert streaming(*cut, text=text) == [b"a::2\tz\nb::1\tx::y\nc\t\n"]
    assert streaming(*cut, "-combiner", "cat") == [b"a::2\tz\nb::1\tx::y\nc\t\n"]
    comma = ("-D", "mapred.textoutputformat.separator=,")
    assert streaming(*cut, *comma, "-numReduceTasks", 0) == [b"b::1,x::y\na::2,z\nc,\n"]
    assert streaming(*cut, *comma) == [b"a::2,z\nb::1,x::y\nc,\n"]
    os.rename("out", "earlier")
    reduce = ("-D", "stream.reduce.input.field.separator==", "-D", "stream.reduce.output.field.separator=:")
    assert streaming(*cut, *comma, *reduce, "-reducer", "cat") == [b"a,:2=z\nb,:1=x::y\nc=,\n"]


def test_a_key_value_input_gets_a_tab(streaming):
    options = ("-inputformat", "org.apache.hadoop.mapred.KeyValueTextInputFormat")
    options += ("-mapper", f"{LIB}.IdentityMapper", "-reducer", f"{LIB}.IdentityReducer")
    assert streaming("-Dkey.value.separator.in.input.line=,", *options, text="b,1,2\na,3") == [
        b"a\t3\nb\t1,2\n"
    ]


@pytest.mark.parametrize(
    "option", ["mapred.text.key.partitioner.options=-k1,2", "num.key.fields.for.partition=2"]
)
def test_key_fields_choose_the_part(streaming, option):
    options = (*DOTTED, "-D", "stream.num.map.output.key.fields=4", "-D", option, "-numReduceTasks", 12)
    parts = streaming(*options, "-partitioner", f"{LIB}.KeyFieldBasedPartitioner", text=ADDRESSES)
    assert [part for part in parts if part] == tabbed(
        b"11.11.4.1\n", b"11.12.1.1\n11.12.1.2\n", b"11.14.2.2\n11.14.2.3\n"
    )


@pytest.mark.parametrize(
    ("options", "ordered"),
    [
        ("-k2,2nr", "b.10 a.9 b.9 ab.-1 c"),
        ("-k1,1r -k 2n", "c b.9 b.10 ab.-1 a.9"),
        ("-k2", "c ab.-1 b.10 a.9 b.9"),
        ("-n -k2,2 -k1.1,1.1r", "c ab.-1 b.9 a.9 b.10"),
        ("-r", "c b.9 b.10 ab.-1 a.9"),
    ],
)
def test_key_fields_choose_the_order(streaming, options, ordered):
    comparator = f"mapred.output.key.comparator.class={LIB}.KeyFieldBasedComparator"
    properties = (
        comparator,
        "map.output.key.field.separator=.",
        f"mapred.text.key.comparator.options={options}",
    )
    assert (
        streaming("-jobconf", *properties, text="b.9\nab.-1\nc\nb.10\na.9\n")[0].decode().split()
        == ordered.split()
    )


def test_aggregate(streaming):
    lines = ["LongValueSum:a:b\t2"] * 30_000 + [
        "LongValueMax:m\t9",
        "LongValueMax:m\t10",
        "UniqValueCount:u\tx",
    ] * 2
    lines += ["DoubleValueSum:d\t0.5", "DoubleValueSum:d\t1", "DoubleValueSum:e\t2e7", "StringValueMin:s\tz"]
    expected = b"d\t1.5\ne\t2.0E7\nm\t10\na:b\t60000\ns\tz\nu\t1\n"
    assert streaming("-reducer", "aggregate", text="\n".join(lines)) == [expected]


def test_properties_and_variables_are_in_the_environment(streaming):
    write("job.xml", "<configuration><property><name>my.a</name><value>1</value></property></configuration>")
    show = "printenv my_a my_b_c X LC_COLLATE mapreduce_job_name mapred_reduce_tasks mapreduce_task_ismap"
    options = ("-conf", "job.xml", "-D", "my.b-c=$(x) y=z", "-cmdenv", "X=a b", "-D", "mapred.job.name=N")
    assert streaming(*options, "-reducer", show, text="a") == tabbed(b"1\n$(x) y=z\na b\nC\nN\n1\nfalse\n")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cut -d; -f2", b"b c\n"),
        ('awk "{ print $2 }"', b"c\n"),
        (r"grep -oE ^a|\sc*", b"a\n c\n"),
        ("tr ' ' '|' | cut -c3-", b"b|c\n"),
        ("grep zzz", b""),
        ("cut -d | -f 1", b"a;b c\n"),
        ("tr ; |", b"a|b c\n"),
        ("echo a '|' cat", b"a | cat\n"),
    ],
)
def test_a_command_is_words_as_in_hadoop_unless_it_is_a_pipeline(streaming, command, output):
    assert streaming("-mapper", command, "-reducer", "NONE", text="a;b c\n") == tabbed(output)


def test_files_folders_and_archives_are_in_the_working_folder(streaming):
    for name in ("data/one", "data/two", "lib/deep/three", "link"):
        write(name, f"{name}\n")
    with zipfile.ZipFile("a.jar", "w") as jar:
        jar.writestr("x/four", "four\n")
    with tarfile.open("b.tgz", "w:gz") as tar:
        (member := tarfile.TarInfo("five")).size = 5
        tar.addfile(member, io.BytesIO(b"five\n"))
    options = ("-files", "data/one,data/two#link,lib#l", "-archives", "a.jar,b.tgz#b", "-reducer", "NONE")
    parts = streaming(*options, "-mapper", "cat one link l/deep/three a.jar/x/four b/five", text="")
    assert parts == tabbed(b"data/one\ndata/two\nlib/deep/three\nfour\nfive\n")


def test_output_is_compressed_on_request(streaming):
    codec = "mapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec"
    streaming("-D", "mapred.output.compress=true", "-D", codec, text="b\na\n")
    assert gzip.decompress(Path("out/part-00000.gz").read_bytes()) == b"a\t\nb\t\n"


def test_reported_counters_are_the_jobs(work):
    write("in", "reporter:counter:Lines,bad,2\n" * 3)
    result = mapreduce(
        StreamingJob(["-input", "in", "-output", "out", "-mapper", "sh -c 'cat >&2'"]), "inline"
    )
    assert result.counters == {"Lines.bad": 6}


def test_a_status_may_be_forgiven(streaming):
    options = ("-D", "stream.non.zero.exit.is.failure=false", "-mapper", "sh -c 'cat; exit 3'")
    assert streaming(*options, text="a\n") == [b"a\t\n"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("-mapper", "sh -c 'echo oops >&2; exit 3'"), ("map, at in/a", "status 3", "oops")),
        (("-combiner", "no_such_command"), ("combine, at in/a", "not found")),
        (("-Dstream.non.zero.exit.is.failure=false", "-mapper", "no_such_command"), ("not found",)),
        (("-reducer", "cat none | cat"), ("reduce, at partition 0", "`cat none | cat`")),
        (("-mapper", "python3 map.py | head -1"), ("Hadoop has no shell", "-c 'python3 map.py | head -1'")),
        (("-mapper", "sh -c 'echo oops >&2; kill -9 $$'"), ("map, at in/a", "4 tries", "SIGKILL", "oops")),
        (("-reducer", "aggregate"), ("at key 'a'", "LongValueSum:")),
        (("-mapper", "sh -c 'cat > $mapreduce_task_output_dir/side'"), ("wrote side in", "not supported")),
        (("-archives", "in/a", "-mapper", "cat"), ("cannot unpack", "in/a")),
    ],
)
def test_a_failure_names_its_place_and_cause(refusal, options, words):
    said = refusal(*options)
    assert [word for word in words if word not in said] == []


@pytest.mark.parametrize(
    "options",
    [
        ("-inputformat", f"{LIB}.NLineInputFormat"),
        ("-outputformat", "com.example.TextOutputFormat"),
        ("-inputreader", "StreamXmlRecord,begin=a,end=b"),
        ("-io", "typedbytes"),
        ("-fs", "hdfs://localhost:9000"),
        ("-partitioner", f"{LIB}.TotalOrderPartitioner"),
        ("-mapper", f"{LIB}.FieldSelectionMapReduce"),
        ("-D", "textinputformat.record.delimiter=;"),
        ("-D", "stream.map.input.ignoreKey=false"),
        ("-D", "mapred.output.value.groupfn.class=com.example.Groups"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(refusal, options):
    assert f"{' '.join(options)} is not supported" in refusal(*options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("-maper", "cat"), "Did you mean -mapper?"),
        (("-mapper", "wc", "words"), "'words'. Put a command that has arguments in quotes"),
        (("-reducer",), "-reducer needs a value"),
        (("-output", "other"), "-output is given twice"),
        (("-numReduceTasks", "-1"), "from 0 to 65,536, not '-1'"),
        (("-D", "x"), "NAME=VALUE"),
        (("-D", "mapred.output.compress=true"), "DefaultCodec is not supported"),
        (("-partitioner", "KeyFieldBasedPartitioner", "-Dmapred.text.key.partitioner.options=-k0"), "'-k0'"),
        (
            ("-partitioner", "KeyFieldBasedPartitioner", "-Dmapred.text.key.partitioner.options=-k1g"),
            "'-k1g'",
        ),
        (("-files", "in/a#../x"), "inside the working folder"),
        (("-input", "x{1,2}"), "Cannot read the input x1"),
    ],
)
def test_a_mistake_is_named(refusal, options, words):
    assert words in refusal(*options)


def test_a_sent_program_may_be_named_by_its_own_path(streaming, work):
    path = write(work / "code/upper", "#!/bin/sh\ntr a A\n")  # It is not executable here.
    assert streaming("-file", path, "-mapper", path, text="a\n") == [b"A\t\n"]


@pytest.mark.parametrize(("mapper", "reused"), [("cat", 1), ("cat; cat r*.sh >/dev/null", 0)])
def test_a_mended_reducer_keeps_the_maps_unless_they_read_it(work, mapper, reused):
    words = ["-input", "in", "-output", "out", "-files", "map.sh,reduce.sh", "-mapper", "map.sh", "-reducer"]
    for name, content in {"in": "a\n", "map.sh": mapper, "reduce.sh": "exit 3"}.items():
        write(name, content)
    with pytest.raises(JobFailed, match="status 3"):
        mapreduce(StreamingJob([*words, "reduce.sh"]), cluster="local")
    write("reduce.sh", "tr a A")
    result = mapreduce(StreamingJob([*words, "sh reduce.sh"]), cluster="local", resume=True)
    assert (result.stats["map_tasks_reused"], Path("out/part-00000").read_text()) == (reused, "A\t\n")


def test_a_mapper_finds_the_reducers_script_as_in_hadoop(streaming):
    write("map.sh", "find . -type f -name 'l*.sh' -exec cat {} +"), write("last.sh", "cat")
    parts = streaming("-files", "map.sh,last.sh", "-mapper", "map.sh", "-reducer", "last.sh", text="")
    assert parts == [b"cat\t\n"]


def test_a_reducer_gets_a_separator_after_a_key_with_no_value(streaming):
    assert streaming("-mapper", "cat", "-reducer", r"tr '\t' =", text="a\nb\t1\n") == [b"a=\t\nb=1\t\n"]


@pytest.mark.parametrize("codec", ["deflate", "snappy", "lz4", "lzo"])
def test_input_in_a_codec_that_only_hadoop_has_is_refused(refusal, codec):
    write(f"in/b.{codec}", b"\0\0\0\2")
    assert f"Hadoop's {codec} codec, which in/b.{codec} needs, is not supported" in refusal()


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("d/0[^1]", "02 03"),
        ("d/0[!1-2]", "03"),
        ("d/{01,{02,x{y,z}}}", "01 02 xy"),
        ("d/{01},d/{02,02,0[2]}", "01 02"),
        (r"d/x\*", "x*"),
        (r"d/x[\]\-]", "x]"),
        ("d/**y", "xy"),
        ("d/*", "01 02 03 deep x* x] xy"),
        ("./d//", "01 02 03 deep x* x] xy"),
        ("file://WORK/d", "01 02 03 deep x* x] xy"),
        ("d/_logs/history", "history"),
    ],
)
def test_patterns_match_what_they_do_in_hadoop(fm, work, pattern, names):
    for name in ("01", "02", "03", "xy", "x*", "x]", "_hidden", "_logs/history", "sub/_own", "sub/deep"):
        write(f"d/{name}", os.path.basename(name))
    fm("streaming", "-input", pattern.replace("WORK", str(work)), "-output", "out")
    assert Path("out/part-00000").read_text().split() == names.split()


def test_a_tasks_variables_are_expanded_and_cmdenv_is_not(streaming, monkeypatch):
    monkeypatch.setenv("OUTER", "o")
    options = ("-D", "mapreduce.map.env=A=$OUTER:/x$UNSET,B=1", "-D", "mapreduce.map.env.B=2,${OUTER}")
    options += ("-D", "my.a=${my.b}+${env.OUTER}+${unknown}", "-D", "my.b=b", "-cmdenv", "C=$OUTER")
    parts = streaming(*options, "-mapper", "printenv A B C my_a", "-reducer", "NONE", text="")
    assert parts == tabbed(b"o:/x\n2,o\n$OUTER\nb+o+${unknown}\n")


def test_aggregate_groups_by_every_field_of_the_key(streaming):
    text = "LongValueSum:a\tx\t1\nLongValueSum:a\tx\t2\nUniqValueCount:a\tx\t1\nUniqValueCount:a\ty\t1\n"
    parts = streaming("-D", "stream.num.map.output.key.fields=2", "-reducer", "aggregate", text=text)
    assert parts == [b"a\tx\t3\na\tx\t1\na\ty\t1\n"]


def test_key_fields_with_no_options_hash_the_key_as_a_java_string(streaming):
    keys = ["a", "the cat", "wörd", "日本語", "😀!"]
    parts = streaming("-partitioner", "KeyFieldBasedPartitioner", "-numReduceTasks", 7, text="\n".join(keys))
    found = {line[:-1]: n for n, part in enumerate(parts) for line in part.decode().splitlines()}
    assert [found[key] for key in keys] == [6, 3, 3, 5, 4]  # what Hadoop's own class gives


def test_success_is_empty_and_the_manifest_is_still_checked(streaming, fm):
    streaming(text="a\t1\n")
    streaming(text="b\t2\n")
    assert [Path(path).read_text() for path in sorted(glob.glob("out/*"))] == ["", "b\t2\n"]
    other = ("streaming", "-input", "in", "-output", "out", "-mapper", "cat")
    assert "holds the output of another job" in fm(*other, check=False).err
    write("out/part-00000", "edited\n")
    assert "part-00000 has been changed" in fm("sort", "-i", "out", check=False).err
    for path in glob.glob("out/*"):
        os.remove(path)
    fm(*other)
    assert fm("sort", "-i", "out").out == b"b\t2\n"


def test_an_output_changes_between_a_hidden_manifest_and_a_plain_one(streaming):
    streaming(text="a\t1\n")
    os.replace("out/.mapreduce-manifest", "out/_SUCCESS")  # as earlier releases wrote it
    assert streaming(text="b\t2\n") == [b"b\t2\n"]
    assert Path("out/_SUCCESS").read_text() == ""
    mapreduce(MapReduce("in", output_folder="out", overwrite=True), "inline")
    assert sorted(os.listdir("out")) == ["_SUCCESS", "part-00000"]
