"""A task behaves as the program does: each probe must give in a task what it gives in the program."""

import json
import os
from textwrap import dedent

import pytest

from mapreduce import Items
from tests.support.jobs import failure, run
from tests.support.programs import command, python, write

COMPARE = """
import json
from mapreduce import Items, MapReduce, mapreduce

def outcome(probe):
    try:
        return repr(probe())
    except Exception as error:
        return type(error).__name__

in_tasks = dict(mapreduce(MapReduce(Items([0]), lambda *_: [(n, outcome(p)) for n, p in PROBES.items()])))
print(json.dumps([in_tasks, {name: outcome(probe) for name, probe in PROBES.items()}]))
"""


def probed(program, *arguments, env):
    done = python(write("app/job.py", dedent(program) + COMPARE), *arguments, env=env)
    in_tasks, in_program = json.loads(done.stdout)
    assert in_tasks == in_program
    return in_tasks


def failed(outcomes):
    return {name: text for name, text in outcomes.items() if text.endswith(("Error", "Warning"))}


def test_the_interpreters_settings_reach_the_tasks(work, on_cluster):
    write(
        "app/money.py",
        "import decimal\ndecimal.getcontext().prec = 5\ndef third(): return 1 / decimal.Decimal(3)",
    )
    program = """
        import calendar, csv, decimal, locale, mimetypes, os, socket, string, sys, time, warnings
        import xml.etree.ElementTree as tree
        class Odd(UserWarning): pass
        import money

        decimal.getcontext().rounding, decimal.getcontext().prec = decimal.ROUND_HALF_UP, 7
        sys.setrecursionlimit(5000), sys.set_int_max_str_digits(0), socket.setdefaulttimeout(12)
        warnings.simplefilter("error", Odd), os.umask(0o027), calendar.setfirstweekday(6)
        csv.register_dialect("bars", delimiter="|"), csv.field_size_limit(1 << 20)
        mimetypes.add_type("text/x-tea", ".tea"), tree.register_namespace("tea", "urn:tea")
        locale.setlocale(locale.LC_COLLATE, locale.setlocale(locale.LC_CTYPE))
        os.environ["TZ"], os.environ["SET_HERE"] = "IST-5:30", "set"
        time.tzset()
        string.digits = "01"
        NAME = "HELD_BY_NAME"

        def late():
            import mimetypes
            return mimetypes.guess_type("a.tea")

        PROBES = {
            "rounding": lambda: round(decimal.Decimal("2.345"), 2),
            "changed after an import had set it": lambda: money.third(),
            "limits": lambda: (sys.getrecursionlimit(), len(str(10**5000)), socket.getdefaulttimeout()),
            "warning": lambda: warnings.warn("odd", Odd),
            "umask": lambda: os.umask(0o027),
            "weekday": lambda: calendar.monthcalendar(2026, 3)[0],
            "csv": lambda: [len(cell) for cell in next(csv.reader(["a|" + "b" * 200_000], "bars"))],
            "imported in the task": late,
            "xml": lambda: tree.tostring(tree.Element("{urn:tea}cup")),
            "locale": lambda: locale.setlocale(locale.LC_COLLATE),
            "zone": lambda: time.strftime("%H:%M %Z", time.localtime(0)),
            "variables": lambda: (os.environ["SET_HERE"], os.getenv("INHERITED"), os.getenv(NAME)),
            "arguments": lambda: sys.argv[1:],
            "assigned": lambda: string.digits,
        }
    """
    outcomes = probed(program, "--top", "3", env=on_cluster | {"INHERITED": "a", "HELD_BY_NAME": "b"})
    assert outcomes["rounding"] == "Decimal('2.35')" and outcomes["warning"] == "Odd" and not failed(outcomes)


def test_the_settings_of_numpy_and_pandas_reach_the_tasks(work, on_cluster):
    pytest.importorskip("pandas")
    program = """
        import numpy as np, pandas as pd
        np.seterr(divide="raise"), np.set_printoptions(precision=2), pd.set_option("display.precision", 1)
        PROBES = {
            "errors": lambda: np.ones(1) / 0,
            "printing": lambda: (str(np.ones(1) / 3), str(pd.Series([1 / 3]))),
        }
    """
    assert failed(probed(program, env=on_cluster)) == {"errors": "FloatingPointError"}


def test_what_the_program_registered_is_registered_in_the_tasks(work, on_cluster):
    module = """
        import abc, functools
        class Shape(abc.ABC): pass
        @functools.singledispatch
        def name(_): return "other"
        class Namer:
            @functools.singledispatchmethod
            def name(self, _): return "other"
        def greet(): return "hello"
        def greeting(): return greet()
    """
    write("app/core.py", module)
    write(
        "app/circle.py",
        "import core\nclass Circle(core.Shape): pass\n@core.name.register\ndef _(n: int): return 'int'",
    )
    write("app/patch.py", "import statistics\nstatistics.answer = lambda: 42")
    program = """
        import codecs, copyreg, functools, pickle, sqlite3, statistics, sys
        import core, patch
        from circle import Circle
        print(Circle, file=sys.stderr)

        class Square(core.Shape): pass
        class Base: pass
        class Derived(Base): pass
        class Point: x = 3
        @functools.singledispatch
        def own(_): return "other"
        own.register(int, lambda _: "int")
        core.name.register(str, lambda _: "str"), core.Namer.name.register(str, lambda *_: "str")
        core.Shape.register(Point)
        core.greet = lambda: "hi"
        copyreg.pickle(range, lambda _: (str, ("a range",)))
        sqlite3.register_adapter(Point, lambda point: point.x)
        codecs.register(lambda name: codecs.lookup("latin-1") if name == "tea" else None)
        codecs.register_error("star", lambda error: ("*", error.end))

        PROBES = {
            "imported for effect": lambda: statistics.answer(),
            "singledispatch": lambda: (core.name(1), core.name(""), core.Namer().name(""), own(1)),
            "subclasses": lambda: [c.__name__ for c in core.Shape.__subclasses__() + Base.__subclasses__()],
            "virtual subclass": lambda: isinstance(Point(), core.Shape),
            "replaced function": lambda: core.greeting(),
            "copyreg": lambda: pickle.loads(pickle.dumps(range(3))),
            "sqlite": lambda: sqlite3.connect(":memory:").execute("select ?", [Point()]).fetchone(),
            "codecs": lambda: "é€".encode("tea", "star"),
        }
    """
    assert not failed(probed(program, env=on_cluster))


def test_a_library_imported_for_its_effect_is_imported_by_tasks_or_said_to_be_missing(work, on_cluster):
    write("site-packages/accessor.py", "import fractions\nfractions.Fraction.tea = 'tea'")
    program = "import fractions, sys\nsys.path.append('site-packages')\nimport accessor\n"
    assert probed(program + "PROBES = {'tea': lambda: fractions.Fraction.tea}", env={}) == {"tea": "'tea'"}
    message = python("app/job.py", env=on_cluster, check=False).stderr
    assert "lacks the package accessor" in message and "remove that import" in message


def test_a_modules_variables_arrive_even_beside_what_cannot_be_pickled(work, on_cluster):
    module = """
        import collections, contextvars, sqlite3, threading
        class Store:
            def __init__(self): self.lock, self.limit = threading.Lock(), 1
        STORE, OPTIONS = Store(), {"db": sqlite3.connect(":memory:"), "limit": 1}
        TABLE, MODE = collections.defaultdict(lambda: "none"), contextvars.ContextVar("mode", default="off")
        BY_NAME = 1
        def mode(): return MODE.get()
    """
    write("app/helper.py", module)
    program = """
        import helper
        helper.STORE.limit = helper.OPTIONS["limit"] = helper.TABLE["a"] = 5
        helper.MODE.set("on"), setattr(helper, "by_name".upper(), 5)
        PROBES = {
            "members": lambda: (helper.STORE.limit, helper.OPTIONS["limit"], helper.TABLE["a"]),
            "default": lambda: helper.TABLE[0],
            "context": lambda: helper.mode(),
            "computed name": lambda: getattr(helper, "by_name".upper()),
        }
    """
    assert not failed(probed(program, env=on_cluster))


@pytest.mark.parametrize("change", ["helper.DB = sqlite3.connect(':memory:')", "helper.connect()"])
def test_a_change_that_cannot_be_sent_is_refused(work, change):
    module = """
        import sqlite3
        DB, STATE = None, {"db": None, "ready": False}
        def connect(): STATE.update(db=sqlite3.connect(":memory:"), ready=True)
        def mapper(*_): return [(DB is None, STATE["ready"])]
    """
    write("helper.py", module)
    program = f"import helper, sqlite3\nfrom mapreduce import *\n{change}\n"
    done = python(write("job.py", program + "mapreduce(MapReduce(Items([0]), helper.mapper))"), check=False)
    assert done.returncode and "helper." in done.stderr and "Connection" in done.stderr


SHOW_THE_PLAN = """
import os, sys
from mapreduce.planning import builder
pack = builder.pack
def showing(*arguments, **options):
    with open("plan", "wb") as file:
        file.write(plan := pack(*arguments, **options))
    if "ELSEWHERE" in os.environ:  # Tasks then cannot reach the program, as on another machine.
        arguments[4].close()
    return plan
vars(builder)["pack"] = showing
"""
CREDENTIALS = """
    import os, sys, constants
    from mapreduce import *
    os.environ.update(API_TOKEN="hush-2", DATABASE="postgres://me:hush-3@db", MODE="plain-to-see")
    import options, fsspec
    fsspec.config.conf["s3"] = {"secret": "hush-7"}
    os.environ["DBPASS"] = "hush-8"
    options.STATE["key"] = sys.argv[-1][-6:]
    USES = {
        "variable": lambda: os.environ.get("API_TOKEN", "a default that would be wrong"),
        "computed variable": lambda: os.environ.get("other".upper(), "a default that would be wrong"),
        "argument": lambda: "equal" if sys.argv[2] == "x" else sys.argv[2],
        "member": lambda: {"id": 1}.get(options.STATE["key"], options.STATE["key"]),
        "library": lambda: fsspec.config.conf["s3"]["secret"] + "",
        "harmless": lambda: (getattr(options, "limit".upper()), sys.argv[1], os.getenv(f"APP_{'a'.upper()}")),
    }
    for name, use in USES.items():
        try:
            print(name, *dict(mapreduce(MapReduce(Items([0]), lambda *_: [(use(), 1)]), quiet=True)))
        except JobFailed as error:
            print(name, "refused" if "was not sent" in str(error) else error)
        assert "MAPREDUCE_CLUSTER" not in os.environ or b"hush" not in open("plan", "rb").read()
"""


@pytest.mark.parametrize("where", ["embedded", "this machine", "another machine"])
def test_a_credential_stays_out_of_the_journal_and_no_other_value_replaces_it(work, on_cluster, where):
    write("constants.py", "PASSWORD = 'hush-1'")
    options = "import os, threading\nTOKEN, LIMIT = os.environ.get('API_TOKEN'), 1\n"
    write("options.py", options + "STATE = {'lock': threading.Lock(), 'key': 'id'}")
    env = {"OTHER": "hush-6", "APP_A": "sent"} | ({} if where == "embedded" else on_cluster)
    env |= {"ELSEWHERE": "1"} if where == "another machine" else {}
    program = write("job.py", SHOW_THE_PLAN + dedent(CREDENTIALS))
    done = python(program, "--password", "hush-4", "--api-key=hush-5", env=env)
    values = ["refused"] * 5 if where == "another machine" else [f"hush-{n}" for n in (2, 6, 4, 5, 7)]
    expected = map("{} {}".format, ("variable", "computed variable", "argument", "member", "library"), values)
    assert done.stdout.splitlines() == [*expected, "harmless (1, '--password', 'sent')"]
    assert (b"plain-to-see" in (work / "plan").read_bytes()) == (where != "embedded")


def test_a_command_on_another_machine_is_not_run_without_a_credential_that_it_names(work, on_cluster):
    program = "from mapreduce.cli.main import br\nbr()"
    write("job.py", SHOW_THE_PLAN + program), write("in", "a\n")
    env = on_cluster | {"ELSEWHERE": "1", "API_TOKEN": "hush"}
    done = python("job.py", "-i", "in", "-r", "echo $API_TOKEN", env=env, check=False)
    assert "reads the variable API_TOKEN" in done.stderr and not done.stdout
    assert python("job.py", "-i", "in", "-r", "grep -vc API_TOKEN", env=env).stdout == "1\n"


def test_on_the_programs_machine_a_clusters_tasks_have_all_its_variables(work, on_cluster):
    program = """
        import os, subprocess
        PROBES = {
            "listed": lambda: [name for name in os.environ if name.startswith("FEAT")],
            "in a child": lambda: subprocess.check_output("printenv FEAT" + "URE", shell=True),
        }
    """
    found = probed(program, env=on_cluster | {"FEATURE": "on"})
    assert found == {"listed": "['FEATURE']", "in a child": "b'on\\n'"}


LIBRARY = """
    import re
    LIMIT, STOP = 10, {"the"}
    _mode, _loaded, _model, _rules = "plain", False, None, []
    class Context:
        def __init__(self): self._digits, self.style = 15, "short"
        digits = property(lambda self: self._digits, lambda self, n: setattr(self, "_digits", n))
        def use(self, style): self.style = style
    context = Context()
    def set_mode(mode):
        global _mode
        _mode = mode
    def add_rule(rule): _rules.append(rule)
    def load(name):
        global _loaded, _model
        if not _loaded:
            _loaded, _model = True, re.compile(name).scanner("")
    def state():
        load("x")
        return LIMIT, sorted(STOP), _mode, _rules, context.digits, context.style, _model is None
"""


def test_what_the_program_has_set_in_a_library_is_seen_however_it_was_set(work):
    write("site-packages/kit/__init__.py", LIBRARY)
    write("app/settings.py", "def apply(module): module.LIMIT *= 2")
    program = """
        import string, sys
        sys.path.append("site-packages")
        import kit, settings
        from kit import STOP, context
        string.punctuation += "“”"
        settings.apply(kit)
        STOP.add("a")
        context.digits = 50
        context.use("long"), kit.set_mode("fancy"), kit.add_rule("no tabs"), kit.load("y")
        PROBES = {"punctuation": lambda: string.punctuation[-2:], "library": lambda: kit.state()}
    """
    expected = 20, ["a", "the"], "fancy", ["no tabs"], 50, "long", False
    assert probed(program, env={})["library"] == repr(expected)


def test_settings_that_are_made_through_classes_and_computed_names_arrive(work):
    library = """
        LIMIT = 1
        class Loader:
            rules, spaces = {"bool": bool}, " \\n"
            @classmethod
            def add_rule(cls, name, rule): cls.rules[name] = rule
            @staticmethod
            def set_spaces(spaces): Loader.spaces = spaces
        class Dumper(Loader):
            rules = {}
        def add_rule(name, rule, Dumper=Dumper): Dumper.add_rule(name, rule)
        class Context:
            digits = 15
            def __init__(self): self.number = type("number", (), {"context": self})
        context = Context()
        def state(): return [LIMIT, Loader.rules["bool"]("NO"), Loader.spaces, *Dumper.rules]
    """
    write("target/kit/__init__.py", library), write("target/kit-1.dist-info/RECORD", "kit/__init__.py,,")
    program = """
        import json, kit
        from kit import context
        kit.Loader.add_rule("bool", lambda text: text), kit.Loader.set_spaces(" "), kit.add_rule("float", str)
        for name, value in json.loads('{"LIMIT": 2}').items():
            setattr(kit, name, value)
        context.digits = 50
        PROBES = {"state": lambda: kit.state(), "digits": lambda: (context.digits, context is kit.context)}
    """
    found = probed(program, env={"PYTHONPATH": str(work / "target")})
    assert found == {"state": "[2, 'NO', ' ', 'float']", "digits": "(50, True)"}


def test_whatever_the_program_has_done_to_its_own_module_arrives(work):
    module = """
        import argparse, socket
        class Slotted:
            __slots__ = ("link", "n")
        def scale(): pass
        OLD, a, scale.factor, slotted = 1, 1, 1, Slotted()
        slotted.link, slotted.n = socket.socket(), 1
        options = argparse.Namespace(n=1, link=socket.socket())
        table, row, pair = {"link": socket.socket(), "old": 1}, [socket.socket(), 1], (socket.socket(), {})
    """
    write("app/conf.py", module)
    program = """
        import conf as settings
        settings.scale.factor = settings.slotted.n = settings.options.n = settings.pair[1]["n"] = 2
        del settings.OLD, settings.table["old"], settings.row[1]
        setattr(settings, "A".lower(), 2)
        PROBES = {
            "set": lambda: (settings.scale.factor, settings.slotted.n, settings.options.n, settings.pair[1]),
            "deleted": lambda: (hasattr(settings, "OLD"), len(settings.table), len(settings.row)),
            "computed": lambda: getattr(settings, "A".lower()),
        }
    """
    assert probed(program, env={}) == {
        "set": "(2, 2, 2, {'n': 2})",
        "deleted": "(False, 1, 1)",
        "computed": "2",
    }


def test_a_librarys_object_that_does_not_pickle_is_refused_only_if_the_program_has_replaced_it(work):
    write("site-packages/kit/__init__.py", "import socket\nlog, client = socket.socket(), None")
    program = """
        import socket, sys
        sys.path.append("site-packages")
        import kit
        if sys.argv[1:]:
            setattr(kit, "client", socket.socket())
        PROBES = {"log": lambda: kit.log.fileno() > 0, "name": lambda: kit.log.family}
        vars(kit.log.__class__)
    """
    assert probed(program, env={})["log"] == "True"
    assert "has put a socket in kit.client" in python("app/job.py", "replaced", check=False).stderr


def test_the_settings_of_pytorch_reach_the_tasks(work, on_cluster):
    pytest.importorskip("torch", reason="needs PyTorch")
    program = """
        import torch
        torch.set_default_dtype(torch.float64), torch.set_grad_enabled(False)
        PROBES = {"torch": lambda: (torch.ones(1).dtype, torch.is_grad_enabled())}
    """
    assert probed(program, env=on_cluster) == {"torch": "(torch.float64, False)"}


def test_a_cached_task_is_run_again_when_a_setting_that_it_depends_on_changes(work):
    write("in", "2.345\n")
    program = """
        import decimal, os
        from mapreduce import *
        def mapper(_, text):
            return [(str(round(decimal.Decimal(text), 2)), os.environ.get("UNIT"))]
        def run():
            result = mapreduce(MapReduce("in", mapper, cache=True))
            print(*result, result.stats["map_tasks_reused"])
        run(), run()
        decimal.getcontext().rounding = decimal.ROUND_HALF_UP
        run()
        os.environ["UNIT"] = "kg"
        run()
    """
    expected = ["('2.34', None) 0", "('2.34', None) 1", "('2.35', None) 0", "('2.35', 'kg') 0"]
    assert python(write("job.py", program)).stdout.splitlines() == expected


def test_a_sentinel_is_the_same_object_in_every_task_and_in_the_result(work, on_cluster):
    write("marks.py", "EMPTY = object()\nDEFAULTS = {'a': EMPTY}\ndef is_empty(value): return value is EMPTY")
    program = """
        import marks
        from marks import EMPTY
        from mapreduce import *
        class Unset:
            def __repr__(self): return "UNSET"
        MISSING, UNSET = object(), Unset()
        def mapper(n, _):
            return [(n, MISSING), (n, UNSET), (n, EMPTY), (n, marks.DEFAULTS["a"]), (n, object())]
        def reducer(_, values):
            return [(v is MISSING) + 2 * (v is UNSET) + 3 * marks.is_empty(v) for v in values], MISSING
        result = mapreduce(MapReduce(Items(range(4)), mapper, reducer, partitions=2))
        print([found == [1, 2, 3, 3, 0] and last is MISSING for _, (found, last) in result])
    """
    assert python(write("job.py", program), env=on_cluster).stdout == f"{[True] * 4}\n"


def test_a_sentinel_among_the_items_is_refused():
    missing = object()
    assert "`is` would never match" in failure(Items([missing]), lambda _, item: [(item is missing, 1)])


@pytest.mark.parametrize(("given", "expected"), [(None, "1"), ("3", "3")])
def test_a_task_has_one_thread_unless_the_user_has_set_a_number(monkeypatch, given, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", given) if given else monkeypatch.delenv("OMP_NUM_THREADS", False)
    result = run(Items([0]), lambda *_: [(os.environ["OMP_NUM_THREADS"], None)], cluster="local")
    assert dict(result) == {expected: None}


def test_records_pass_through_the_programs_handlers_and_stay_in_the_jobs_log(work, on_cluster):
    module = """
        import logging
        FORMAT = "%(levelname)s %(message)s"
        logging.basicConfig(level="INFO", filename="run.log", filemode="w", format=FORMAT)
        log = logging.getLogger("shop")
        log.addHandler(handler := logging.FileHandler("shop.log"))
        handler.setFormatter(logging.Formatter("%(funcName)s %(order)s"))
        def mapper(*_):
            logging.debug("too low"), logging.getLogger("noisy").info("too low")
            log.info("%s " + "x" * 100_000, "long", extra={"order": 7})
            try:
                1 / 0
            except ZeroDivisionError:
                logging.exception("caught")
    """
    write("shop.py", module)
    program = """
        import logging, shop
        from mapreduce import *
        logging.getLogger("noisy").setLevel("ERROR"), logging.info("before")
        print(mapreduce(MapReduce(Items(range(4)), shop.mapper)).id)
    """
    done = python(write("job.py", program), env=on_cluster)
    lines = (work / "run.log").read_text().splitlines()
    each = ["INFO long " + "x" * 100_000, "ERROR caught", "ZeroDivisionError: division by zero"]
    assert sorted(line for line in lines if line[0] not in "T ") == sorted(["INFO before", *each * 4])
    assert (work / "shop.log").read_text() == "mapper 7\n" * 4 and "caught" not in done.stderr
    token = {"MAPREDUCE_TOKEN": on_cluster["MAPREDUCE_CLUSTER"]}
    assert "ERROR:root:caught\nTraceback" in command("logs", done.stdout.strip(), env=token).stdout
