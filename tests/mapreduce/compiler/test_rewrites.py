"""A function that the translator rewrites still does what it does in Python."""

import pytest

from tests.support.evaluator import compare

RECORDS = [(0, [3, 1, 4, 1, 5, 9, 2, 6]), (1, []), (2, [7]), (3, [1, "a", 2.5, None])]


def mapper(*lines):
    return "from collections import deque\ndef code(key, items):\n" + "".join(f"    {x}\n" for x in lines)


def window(start, use):
    return mapper(f"recent = {start}", "for item in items:", "    recent.append(item)", f"    {use}")


@pytest.mark.parametrize("start", ["deque()", "deque(maxlen=3)", "deque(maxlen=key)", "deque(maxlen=True)"])
@pytest.mark.parametrize(
    "use",
    [
        "yield key, (len(recent), list(recent), 1 in recent, not recent)",
        "yield key, (sum(recent), max(recent), recent[0], recent[-1])",
        "yield key, [x for x in recent if x]",
        "while recent and len(recent) > 2: yield recent.popleft(), recent.pop()",
    ],
)
def test_a_sliding_window_is_compiled(start, use):
    assert compare(window(start, use), RECORDS).compiled >= 2


@pytest.mark.parametrize(
    ("start", "use"),
    [
        ("deque(maxlen=-1)", "yield key, len(recent)"),
        ("deque(maxlen=2**70)", "yield key, len(recent)"),
        ("deque(maxlen=2.0)", "yield key, len(recent)"),
        ("deque(maxlen=None)", "yield key, len(recent)"),
        ("deque()", "yield key, str(recent)"),
        ("deque()", "yield key, recent == [3]"),
        ("deque()", "yield key, recent[:1]"),
        ("deque()", "yield key, recent.pop(0)"),
        ("deque()", "yield key, str(recent or 0)"),
        ("deque()", "yield key, [recent.pop() for x in recent]"),
        ("deque()", "for x in recent: recent.pop()"),
        ("deque()", "yield key, sorted(recent, key=lambda x: recent.pop())"),
        ("deque(maxlen=2)", "yield key, (recent.append(1), len(recent))"),
    ],
)
def test_a_deque_that_a_list_could_be_told_from_stays_one(start, use):
    compare(window(start, use), RECORDS)


def test_a_window_does_not_depend_on_the_names_of_built_ins():
    module = "len = isinstance = None\n" + window("deque(maxlen=2)", "yield key, list(recent)")
    assert compare(module, RECORDS).compiled == len(RECORDS)


@pytest.mark.parametrize(
    "lines",
    [
        ["if key == 2: return []", "out = []", "for x in items: out.append((x, 1))", "return out"],
        [
            "out = []",
            "for x in items:",
            "    out.append((key, x))",
            "    if x == 4: return out",
            "return out",
        ],
        ["out = []", "out.append((key, 1))", "if key == 2: return []", "return out"],
        ["out = []", "out.append((key, 1))", "if key == 2: return", "return out"],
        ["if key == 2: return [(1, 1)]", "out = []", "out.append((key, 1))", "return out"],
        ["out = []", "for x in items: out.append((x, len(out)))", "return out"],
        ["out = []", "out.append((key, 1))", "out = []", "return out"],
        [
            "out = []",
            "seen = []",
            "for x in items:",
            "    seen.append(x); out.append((key, seen))",
            "return out",
        ],
        ["out = []", "for x in items: out.append((key, x + 1))", "return out"],
        ["out = []", "for x in items: out.append(x)", "return out"],
    ],
)
def test_a_list_of_results_gives_the_same_pairs(lines):
    assert compare(mapper(*lines), RECORDS).compiled


@pytest.mark.parametrize("source", ["items", "iter(items)", "str(key) + 'ab'", "{1: 2, 3: 4, 5: 6}", "key"])
def test_combinations_of_two_come_in_order(source):
    compare(
        mapper(f"for a, b in itertools.combinations({source}, 2):", "    items.append(a); yield a, b"),
        RECORDS,
    )
    share = compare(mapper(f"return [(a, b) for a, b in itertools.combinations({source}, 2)]"), RECORDS)
    assert share.compiled == (0 if source == "key" else len(RECORDS))


def test_the_parts_of_a_path_are_compiled():
    module = "from pathlib import Path\n" + mapper(
        "yield Path(items).stem, (Path(items).name, Path(items).suffix)"
    )
    assert compare(module, list(enumerate(["a/b.tar.gz", "", "/x/.rc", "é/", 7]))).compiled == 4


@pytest.mark.parametrize("options", ["", ", reverse=True", ", key=len", ", key=lambda x: 0"])
def test_a_set_is_sorted_with_its_ties_in_pythons_order(options):
    records = [(0, list("the quick brown fox")), (1, ["b", "é", "ab", ""]), (2, ["a", 1]), (3, [])]
    assert compare(mapper(f"yield key, sorted({{x for x in items}}{options})"), records).compiled >= 3


@pytest.mark.parametrize(
    "use", ["_replace(b=key)", "_replace()", "_replace(a=items, b=1)", "_replace(c=1)", "_asdict()"]
)
@pytest.mark.parametrize("body", ["pass", "def _asdict(self): return 7", "_make = classmethod(lambda *_: 8)"])
def test_a_named_tuples_own_methods(use, body):
    module = (
        f"import collections\nclass P(collections.namedtuple('P', 'a b')):\n    __slots__ = ()\n    {body}\n"
    )
    share = compare(module + mapper(f"yield key, repr(P(1, 'x').{use})"), RECORDS)
    assert bool(share.compiled) == (body == "pass" and "c=" not in use)


@pytest.mark.parametrize("source", ["items", "(each for each in items)"])
def test_the_largest_of_items_that_are_only_partly_ordered(source):
    compare(mapper(f"yield key, heapq.nlargest(9, {source})"), [(0, [{1}, {2}, {1, 2}, set(), {3}])])


def test_a_defaultdict_of_decimals_and_a_key_that_gets_an_attribute():
    module = mapper(
        "totals = defaultdict(Decimal)",
        "for item in items: totals[date(2027, 1, item)] += Decimal(item) / 4",
        "yield key, (totals[0], dict(totals), sorted(list(totals)[:-1], key=operator.attrgetter('day')))",
    )
    assert compare(module, RECORDS).compiled == 3
