"""Each case is a program, an edit to it, and whether what its `mapper` gives may have changed."""

import pickle
import sys
import textwrap
from importlib import import_module, invalidate_caches

import pytest

from mapreduce.shipping.credentials.withheld import Vault
from mapreduce.shipping.packing import pack
from mapreduce.shipping.reuse.keeping import Keeping
from tests.support.programs import write

PROGRAM = textwrap.dedent("""
    import functools, re
    from dataclasses import dataclass
    from enum import Enum

    STOP = {"a", "the", "of"}
    LEAST = 2
    PATTERN = re.compile("[a-z]+")

    class Case(Enum):
        LOWER = "lower"

    def scaled(factor):
        return lambda n: n * factor

    weigh = scaled(3)

    @functools.cache
    def stem(word, ending="s"):
        return word.removesuffix(ending)

    class Base:
        def split(self, line):
            return PATTERN.findall(line)

    @dataclass
    class Words(Base):
        most: int = 9

        def __call__(self, _, line):
            total = len(line)
            return [(stem(w), weigh(total), "total", Case.LOWER) for w in self.split(line) if w not in STOP]

    def total(_, values):
        return sum(values) >= LEAST

    mapper = Words()
""")

HARMLESS = {
    "the reducer": ("sum(values)", "max(values)"),
    "the reducer's constant": ("LEAST = 2", "LEAST = 3"),
    "lines above": ("import functools", "# A comment.\n\n\nimport statistics, functools"),
}
HARMFUL = {
    "the method": ("len(line)", "len(line) + 1"),
    "a helper": ("removesuffix", "removeprefix"),
    "a default": ('ending="s"', 'ending="es"'),
    "a set": ('"of"', '"on"'),
    "a pattern": ("[a-z]+", "[a-y]+"),
    "a closure": ("scaled(3)", "scaled(4)"),
    "a closure's code": ("n * factor", "n + factor"),
    "a base class": ("findall", "split"),
    "an attribute": ("Words()", "Words(8)"),
    "an enum": ('"lower"', '"upper"'),
}


@pytest.fixture
def digests_of(work, monkeypatch):
    monkeypatch.syspath_prepend(work)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digests_of(program, *, in_module=True):
        try:
            if in_module:
                write("edited.py", program), invalidate_caches()
                names = vars(import_module("edited"))
            else:
                exec(program, names := {"__name__": "__main__"})
            bodies = [names["mapper"], names.get("total")]
            bundle = pickle.loads(pack(bodies, "job", (), Keeping(), Vault(), inline=False))
        finally:
            sys.modules.pop("edited", None)
        return {
            facet: value
            for facet, value in bundle.keeping.code.fingerprint(0, []).digests.items()
            if not facet.module  # A setting counts only for a task that has imported its module.
        }

    return digests_of


@pytest.mark.parametrize("in_module", [True, False], ids=["module", "main"])
def test_only_an_edit_that_a_task_can_reach_changes_its_fingerprint(digests_of, in_module):
    before = digests_of(PROGRAM, in_module=in_module)
    edits = HARMLESS | HARMFUL
    after = {what: digests_of(PROGRAM.replace(*edit), in_module=in_module) for what, edit in edits.items()}
    assert [what for what in edits if after[what] != before] == list(HARMFUL)


@pytest.mark.parametrize(
    "program",
    [
        "def mapper(_, name): return globals()[name]()\ndef unnamed(): return 1",
        "import edited\ndef mapper(_, name): return getattr(edited, name)()\ndef unnamed(): return 1",
        "RULES = []\n@RULES.append\ndef unnamed(): return 1\ndef mapper(*_): return RULES[0]()",
        "class A: pass\nclass B(A):\n  def f(): return 1\ndef mapper(*_): return A.__subclasses__()[0].f()",
        "import pickle\nclass Model:\n  def f(): return 1\ndef mapper(_, file): return pickle.load(file).f()",
        "import re\ndef patch(): re.X2 = lambda: 0; return 1\nx = patch()\ndef mapper(*_): return re.X2()",
        "'return 1'\ndef mapper(*_): return __doc__",
        "import edited\nN = 'return 1'\ndef mapper(*_): return '{0.N}'.format(edited)",
    ],
    ids=["globals", "getattr", "decorator", "subclass", "unpickled", "call at import", "doc", "format"],
)
def test_code_that_is_reached_without_its_name_counts(digests_of, program, monkeypatch):
    monkeypatch.setattr("re.X2", None, raising=False)
    assert digests_of(program) != digests_of(program.replace("return 1", "return 2"))


@pytest.mark.parametrize("in_module", [True, False], ids=["module", "main"])
def test_a_module_that_is_reached_through_its_package_counts(digests_of, in_module):
    def digests(source):
        write("kit/__init__.py", "from .text import other"), write("kit/text.py", f"other = 0\n{source}")
        try:
            return digests_of("import kit\ndef mapper(*_): return kit.text.clean()", in_module=in_module)
        finally:
            del sys.modules["kit"], sys.modules["kit.text"]

    before = digests("def clean(): return 1")
    assert before == digests("def clean(): return 1\ndef unused(): pass") != digests("def clean(): return 2")
