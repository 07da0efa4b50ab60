"""How the core is divided into modules, and which of them a change rebuilds or a job loads."""

import re
import runpy
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from mapreduce.core import native
from mapreduce.core.errors import DamagedFrame
from mapreduce.core.leaves.graph import read_vertices
from mapreduce.tasks.calling.errors import is_our_file, user_frames

ROOT = Path(__file__).parents[3]
CORE = ROOT / "mapreduce/core"
LEAVES = {path.stem for path in CORE.glob("leaves/*.pyx")}

IMPORT = re.compile(r"^from \S+ c?import (\([^)]*\)|.*)", re.MULTILINE)
NOT_CODE = re.compile(r'''""".*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#[^\n]*''', re.DOTALL)
FUNCTION = r"(?:cp?def|def) (?:[^\n(=]*?[ *])?(\w+)\("


def code_of(path):
    return NOT_CODE.sub("", path.read_text())


def imported_by(code):
    return set(re.findall(r"\w+", " ".join(IMPORT.findall(code))))


def defined_by(code):
    names = re.findall(rf"^{FUNCTION}", code, re.MULTILINE)
    names += re.findall(
        r"^(?:cdef (?:class|struct|enum|object|tuple)| *ctypedef .*) (\w+)", code, re.MULTILINE
    )
    names += re.findall(r"^ctypedef int \(\*(\w+)\)", code, re.MULTILINE)
    for members in re.findall(r"^cdef enum.*\n((?:    .*\n)+)", code, re.MULTILINE):
        names += re.findall(r"\w+", re.sub("=.*", "", members))
    return set(names)


def used_by(code):
    """Return what is called, or named like a type or a constant. Other names may be local variables."""
    code = re.sub(rf"^    {FUNCTION}(?=self)", "", code, flags=re.MULTILINE)
    return set(re.findall(r"(?<![\w.])([A-Z]\w*|\w+_t\b|\w+(?=\())", code))


def test_each_included_file_imports_what_it_uses():
    """The compiler checks this for a module, but lets an included file use all that the others have."""
    codes = {path: code_of(path) for path in CORE.rglob("*.px[di]")}
    ours = set().union(*(defined_by(code) | imported_by(code) for code in codes.values()))
    undeclared = {
        path.name: (used_by(code) & ours) - defined_by(code) - imported_by(code)
        for path, code in codes.items()
        if path.suffix == ".pxi"
    }
    assert "writer.pxi" in undeclared
    assert {name: names for name, names in undeclared.items() if names} == {}


@pytest.mark.parametrize("leaf", sorted(LEAVES))
def test_each_leaf_has_types_and_says_when_it_is_not_built(leaf):
    assert (CORE / f"leaves/{leaf}.pyi").exists()
    with pytest.raises(ImportError, match="make build"):
        runpy.run_path(str(CORE / f"leaves/{leaf}.py"))


@pytest.fixture
def build(tmp_path, monkeypatch):
    """The build's view of a copy of the sources, in which every module seems to have just been compiled."""
    shutil.copytree(CORE, tmp_path / "mapreduce/core", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    shutil.copy(ROOT / "setup.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / ".ci")
    import core_modules

    for module in core_modules.modules():
        module.binary.write_text(f"code, {module.digest()}, more code")
    return core_modules


def append(path, line):
    with open(path, "a") as source:
        print(line, file=source)


def stale_after(build, path):
    append(path, "# an edit")
    return {module.pyx.stem for module in build.modules() if not module.is_built()}


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("mapreduce/core/sorter.py", set()),
        ("mapreduce/core/leaves/arrow.pyx", {"arrow"}),
        ("mapreduce/core/leaves/broadcasts.pxi", {"graph"}),
        ("mapreduce/core/hot/writer.pxi", {"native"}),
        ("mapreduce/core/native.pxd", {"native", *LEAVES} - {"audit"}),
        ("setup.py", {"native", *LEAVES}),
    ],
)
def test_an_edit_rebuilds_only_the_modules_that_use_the_file(build, edited, stale):
    assert stale_after(build, edited) == stale


@pytest.mark.parametrize(
    "line",
    [
        "from mapreduce.core.inline.new cimport thing",
        "from mapreduce.core.inline cimport (\n    new,\n)",
        "cimport mapreduce.core.inline.new as new",
        "from ..inline.new cimport thing",
        'include "../inline/new.pxd"',
    ],
)
def test_each_way_of_naming_a_file_is_followed(build, line):
    audit = build.Module(Path("mapreduce/core/leaves/audit.pyx"))
    append("mapreduce/core/inline/new.pxd", "# a new file")
    append(audit.pyx, line)
    audit.binary.write_text(audit.digest())
    assert stale_after(build, "mapreduce/core/inline/new.pxd") == {"audit"}


def test_the_largest_modules_are_built_first(build):
    assert {module.pyx.stem for module in build.modules()[:2]} == {"native", "evaluator"}


def test_a_binary_whose_source_is_gone_is_removed(build):
    audit = build.Module(Path("mapreduce/core/leaves/audit.pyx"))
    audit.pyx.unlink()
    build.remove_orphans()
    assert not audit.binary.exists()
    assert all(module.is_built() for module in build.modules())


WORD_COUNT = """
import sys
from mapreduce import MapReduce, Mapper, mapreduce
from mapreduce.reducers import Sum

def leaves():
    return [name.split(".")[-1] for name in sys.modules if name.startswith("mapreduce.core.leaves.")]

class Words(Mapper):
    def map(self, key, line):
        yield from ((word, 1) for word in line.split())
        yield from ((f"leaf:{name}", 1) for name in leaves())

mapreduce(MapReduce("in.txt", Words(), Sum(), "out"))
print(*leaves())
"""


def test_a_word_count_loads_only_the_leaves_that_it_uses(tmp_path):
    (tmp_path / "in.txt").write_text("a b a\n")
    in_client = subprocess.check_output([sys.executable, "-c", WORD_COUNT], cwd=tmp_path, text=True).split()
    output = "".join(part.read_text() for part in (tmp_path / "out").glob("part*"))
    in_task = re.findall(r"leaf:(\w+)", output)
    assert "text" in in_task
    # The evaluator reads CSV rows, and the tables of joins.
    assert {*in_client, *in_task} <= {"audit", "text", "evaluator", "csv", "datasets"}


def test_our_compiled_frames_are_hidden_from_the_user():
    for read in (read_vertices, native.read_pairs):
        with pytest.raises(DamagedFrame) as caught:
            read(b"\x08a")
        assert len(traceback.extract_tb(caught.tb)) > 1
        assert [Path(frame.filename).name for frame in user_frames(caught.value)] == ["test_modules.py"]
    # Cython caches frames by their line alone, so which of these a traceback names depends on earlier ones.
    for file in ("leaves/graph.pyx", "hot/records.pxi", "inline/buffers.pxd"):
        assert is_our_file(f"mapreduce/core/{file}")
    assert not is_our_file("pandas/_libs/index.pyx")
