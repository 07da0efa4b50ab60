import importlib
import sys
import threading
from textwrap import dedent

import msgspec
import pytest

from mapreduce import Items, Mapper, MapReduce, submit
from tests.support.jobs import failure, run
from tests.support.programs import python, until, write


def test_the_users_own_modules_travel_with_the_job(work, on_cluster):
    write("app/top.py", "from package.inner import VALUE\nLIMIT = 1\ndef limit(): return LIMIT")
    write("app/package/__init__.py", ""), write("app/package/inner.py", "from .deep import VALUE")
    write("app/package/deep.py", "VALUE = 'deep'"), write("app/lazy.py", "NAME = 'lazy'")
    write("app/plain/by_name.py", "NAME = 'by name'")
    program = """
        import importlib, shutil
        import top
        from mapreduce import Items, MapReduce, submit

        def mapper(*_):
            import lazy
            return [(top.VALUE, lazy.NAME), (top.limit(), importlib.import_module("plain.by_name").NAME)]

        top.LIMIT = 5
        print(list(submit(MapReduce(Items([0]), mapper)).wait()))
    """
    assert (
        python(write("app/job.py", program), env=on_cluster).stdout == "[('deep', 'lazy'), (5, 'by name')]\n"
    )


def test_two_versions_of_a_module_run_at_once(work, shared_cluster, monkeypatch):
    def mapper(*_):
        until((work / "go").exists)
        import edited

        return [(edited.VERSION, None)]

    monkeypatch.syspath_prepend(work)
    jobs = []
    for version in (1, 2):
        write("edited.py", f"VERSION = {version}")
        importlib.invalidate_caches()
        jobs.append(submit(MapReduce(Items([0]), mapper), cluster=shared_cluster.token))
    (work / "edited.py").unlink(), (work / "go").touch()
    assert [dict(job.wait()) for job in jobs] == [{1: None}, {2: None}]
    assert "edited" not in sys.modules


@pytest.mark.parametrize("way", ["file", "-c", "stdin"])
def test_a_program_needs_no_main_guard_and_may_hold_locks_patterns_and_caches(work, way):
    program = write(
        "job.py",
        """
        import functools, logging, re, threading
        from sys import stderr
        from mapreduce import Items, Mapper, MapReduce, mapreduce
        print("top level")

        @functools.lru_cache(maxsize=None)
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        class Holding(Mapper):
            def __init__(self):
                self.lock, self.again = threading.Lock(), threading.RLock()
                self.pattern = re.compile("[0-9]+")
                self.log, self.event = logging.getLogger("job"), threading.Event()

            @functools.cached_property
            def one(self):
                return 1

            def map(self, _, text):
                with self.lock, self.again:
                    print("mapped", file=stderr)
                    return [(fibonacci(int(self.pattern.search(text)[0])), self.one)]

        print(list(mapreduce(MapReduce(Items(["a50"]), Holding()))))
        """,
    )
    arguments = {"file": [program], "-c": ["-c", program.read_text()], "stdin": ["-"]}[way]
    done = python(*arguments, input=program.read_text())
    assert done.stdout == "top level\n[(12586269025, 1)]\n" and "top level" not in done.stderr


def test_an_open_file_is_refused_and_keeps_its_content(work, engine):
    with open("log.txt", "w") as file:
        file.write("precious")
        file.flush()
        mapper = Mapper()
        mapper.log = file
        message = failure(Items([0]), mapper, cluster=engine)
    assert "log.txt" in message and "setup()" in message
    assert (work / "log.txt").read_text() == "precious"


@pytest.mark.parametrize(
    "code", ["import only_here\nmapper = lambda *_: only_here", "def mapper(*_): import only_here"]
)
def test_a_package_that_the_worker_lacks_is_named_with_the_worker(work, on_cluster, code):
    write("site-packages/only_here.py", "")
    program = f"import sys\nsys.path.append('site-packages')\nfrom mapreduce import *\n{code}\n"
    done = python("-c", program + "mapreduce(MapReduce(Items([0]), mapper))", env=on_cluster, check=False)
    assert "lacks the package only_here" in done.stderr and "Worker " in done.stderr


def test_inline_runs_the_programs_own_functions_in_this_thread():
    threads = []
    run(Items([0]), lambda *_: threads.append(threading.current_thread()), cluster="inline")
    assert threads == [threading.current_thread()]


def test_what_the_program_set_in_its_modules_reaches_the_tasks(work, on_cluster):
    write("units.py", "class Metre:\n    name = 'm'")
    module = """
        import re, threading
        class Settings:
            limit = shared = 1
        SETTINGS, PATTERN, UNIT, HOOK, LOCK = Settings(), re.compile("a"), None, None, threading.Lock()
        DEFAULT = Settings()
        def mapper(_, __, given=DEFAULT):
            with LOCK:
                seen = SETTINGS.limit, Settings.shared, PATTERN.pattern, UNIT.name, HOOK(), given is DEFAULT
            return [(seen, None)]
    """
    program = """
        import re, helper, units
        from mapreduce import Items, MapReduce, mapreduce
        helper.SETTINGS.limit, helper.Settings.shared, helper.PATTERN = 5, 7, re.compile("b")
        helper.UNIT, helper.HOOK = units.Metre(), lambda: 9
        print(*dict(mapreduce(MapReduce(Items([0]), helper.mapper))))
    """
    write("helper.py", module)
    assert python(write("job.py", program), env=on_cluster).stdout == "(5, 7, 'b', 'm', 9, True)\n"


def test_settings_reach_getattr_and_a_module_that_only_a_task_imports(work):
    write("settings.py", "A = B = 1"), write("late.py", "from settings import A\nTWICE = 2 * A")
    program = """
        import settings
        from mapreduce import Items, MapReduce, mapreduce
        def mapper(*_):
            import late, settings
            return [(late.TWICE, getattr(settings, "B"))]
        settings.A = settings.B = 5
        print(*mapreduce(MapReduce(Items([0]), mapper)))
    """
    assert python(write("job.py", program)).stdout == "(10, 5)\n"


def test_a_modules_new_functions_never_run_with_its_old_values(work):
    write("helper.py", "N = 1\ndef mapper(*_): return [(N, 'old')]")
    program = """
        import importlib, pathlib, helper
        from mapreduce import Items, JobFailed, MapReduce, mapreduce
        def run(n):
            pathlib.Path("helper.py").write_text(f"N = {n}\\ndef mapper(*_): return [(N, 'new')]")
            try:
                print(*mapreduce(MapReduce(Items([0]), helper.mapper)))
            except JobFailed as error:
                print("reload(helper)" in str(error))
        run(1), run(22), importlib.reload(helper), run(22)
    """
    assert python(write("job.py", program)).stdout == "(1, 'new')\nTrue\n(22, 'new')\n"


def test_a_relative_import_inside_the_mapper_of_a_package_run_with_m(work, on_cluster):
    write("app/__init__.py", ""), write("app/late.py", "N = 3")
    program = """
        from mapreduce import Items, MapReduce, mapreduce
        def mapper(*_):
            from .late import N
            return [(N, N)]
        print(*mapreduce(MapReduce(Items([0]), mapper)))
    """
    write("app/job.py", program)
    assert python("-m", "app.job", env=on_cluster).stdout == "(3, 3)\n"


def test_a_module_that_starts_a_job_when_imported_does_not_start_them_without_end(work):
    module = """
        import os
        from mapreduce import Items, MapReduce, mapreduce
        def mapper(*_): pass
        os.environ["DEPTH"] = depth = os.environ.get("DEPTH", "") + "x"
        if len(depth) < 4:
            mapreduce(MapReduce(Items([0]), mapper))
    """
    write("eager.py", module)
    assert "eager starts a job when it is imported" in python("-c", "import eager", check=False).stderr


def test_objects_with_slots_travel_both_ways(work):
    program = """
        from dataclasses import dataclass
        from mapreduce import Items, MapReduce, Reducer, mapreduce
        @dataclass(frozen=True, slots=True)
        class Key:
            name: str
        @dataclass(slots=True)
        class Value:
            n: int
        print(*mapreduce(MapReduce(Items([Key("a")]), lambda n, key: [(key, Value(n))], Reducer())))
    """
    assert python(write("job.py", program)).stdout == "(Key(name='a'), Value(n=1))\n"


def test_a_result_leaves_the_programs_classes_as_they_were(work):
    program = """
        from typing import NamedTuple
        from mapreduce import Items, MapReduce, mapreduce
        class Outer:
            class Inner(NamedTuple):
                def level(self): return LEVEL
        LEVEL = 1
        result = dict(mapreduce(MapReduce(Items([0]), lambda *_: [(1, Outer.Inner())])))
        LEVEL = 2
        print(type(result[1]) is Outer.Inner, Outer.Inner().level())
    """
    assert python(write("job.py", program)).stdout == "True 2\n"


HINTS = {
    (3, 11): """
        Id, P, Ts = NewType("Id", int), ParamSpec("P"), TypeVarTuple("Ts")
        Span = tuple[Id, Id]
        def note(n: Id, call: Callable[P, int] = None, *more: *Ts): return Id(n)
    """,
    (3, 12): """
        type Span = tuple[int, int]
        type Tree[T] = T | list[Tree[T]]
        def note[**P](n: Tree[int], call: Callable[P, int] = None): return n
    """,
    (3, 14): """
        Span = tuple[int, int]
        @dataclass
        class Node:
            n: OnlyForTheChecker
            next: Node | None = None
        def note(n: OnlyForTheChecker): return Node(n).n
    """,
}


@pytest.mark.parametrize("version", HINTS, ids=str)
def test_code_with_type_hints_travels_and_keeps_them(work, version):
    if sys.version_info < version:
        pytest.skip("needs a later Python")
    program = """
        class Row(NamedTuple):
            span: Span
        def mapper(n, _):
            return [(note(n), helper.hook(2)), ("span", msgspec.convert([[3, 4]], Row).span)]
        helper.HOOK = note
        print(*mapreduce(MapReduce(Items([0]), mapper, cache=True)))
    """
    imports = (
        "import helper, msgspec\nfrom dataclasses import *\nfrom typing import *\nfrom mapreduce import *"
    )
    write("helper.py", "HOOK = str\ndef hook(n): return HOOK(n)")
    write("job.py", imports + dedent(HINTS[version]) + dedent(program))
    assert python("job.py").stdout == "(1, 2) ('span', (3, 4))\n"


def test_a_struct_that_no_module_has_is_refused_with_the_remedy():
    class Point(msgspec.Struct):
        x: int

    assert "Define it in a module" in failure(Items([0]), lambda *_: [(1, Point(1))], cluster="local")
