"""Makes random regular expressions and texts, and compares the evaluator's matcher with `re` on them."""

import functools
import re
import warnings

from tests.support.evaluator import Runner, assert_alike, module_of

# Few characters, so that patterns often match. Some have odd cases, and some take several bytes.
ALPHABETS = [
    "ab",
    "ab ",
    "abc,\n",
    "aAb1 _\n",
    "aé É\n",
    "kK\u212asſİı",
    "a😀\ud83d\ude00٣\xa0\x1c\0",
    "a.-]^",
]
CLASSES = [r"\w", r"\W", r"\d", r"\D", r"\s", r"\S", ".", "[a-z]", r"[^\W\d]", r"[\s\S]", r"[\x80-\uffff]"]
ANCHORS = ["^", "$", r"\b", r"\b", r"\A", r"\Z"]
REPEATS = ["*", "+", "?", "*", "+", "?", "{2}", "{0}", "{1}", "{2,}", "{,2}", "{1,3}"]
RARITIES = [r"\B", r"\1", "(?(1)a|b)", "(?>a*)", "a++", "(?a:\\W)", "(?!)", "()"]
FLAGS = [re.NOFLAG] * 6 + [re.IGNORECASE, re.ASCII, re.MULTILINE, re.DOTALL]
TEMPLATES = ["", "-", "é", r"\1", r"<\g<0>>", r"\2\1", r"\g<g1>x", r"\n", r"\\", r"\11", r"\0", r"\g<", "\\"]

# Each use has a record of its own, so that one which raises hides no other.
MAPPER = """
def described(use, match):
    yield use, match is None
    if match:
        yield use, (match[0], match.start(), match.end())
        for part in (match.groups(), match.groups(0), match.groupdict()):
            yield use, part
        for group in range(len(match.groups()) + 1):
            yield use, match.span(group)

def code(use, operands):
    pattern, text, template, limit = operands
    if use == 0:
        yield from described(use, pattern.match(text))
        yield from described(use, pattern.search(text))
    elif use == 1:
        yield from described(use, pattern.fullmatch(text))
    elif use == 2:
        for match in pattern.finditer(text):
            yield from described(use, match)
    elif use == 3:
        yield use, pattern.findall(text)
        yield use, pattern.split(text, maxsplit=limit)
    elif use == 4:
        yield use, pattern.sub(lambda match: match.group().upper() + "|", text)
    else:
        yield use, pattern.subn(template, text, count=limit)
"""
USES = 6


class Author:
    """Writes one pattern, and texts for it."""

    def __init__(self, random):
        self._random, self._alphabet = random, random.choice(ALPHABETS)
        self._groups = self._repeated_groups = 0

    def pattern(self):
        """Return a compiled pattern."""
        while True:
            self._groups = self._repeated_groups = 0
            source, flags = self._alternatives(2), self._random.choice(FLAGS) | self._random.choice(FLAGS)
            try:
                with warnings.catch_warnings(action="ignore"):
                    return re.compile(source, flags)
            except re.error:
                continue

    def text(self):
        # Repeats inside repeats can take `re` exponential time.
        lengths = [0, 1, 2, 3, 4] if self._repeated_groups > 1 else [0, 1, 2, 3, 5, 8, 12]
        return "".join(self._random.choices(self._alphabet, k=self._random.choice(lengths)))

    def _alternatives(self, depth):
        return "|".join(self._sequence(depth) for _ in range(self._random.choice([1, 1, 1, 2, 3])))

    def _sequence(self, depth):
        return "".join(self._piece(depth) for _ in range(self._random.choice([0, 1, 1, 1, 2, 2, 2, 3, 4])))

    def _piece(self, depth):
        random, chance = self._random, self._random.random()
        if chance < 0.01:
            return random.choice(RARITIES)
        if chance < 0.1:
            return random.choice(ANCHORS)
        if chance < 0.16 and depth:
            return f"(?{random.choice(['=', '!', '<=', '<!'])}{self._alternatives(0)})"
        atom = self._group(depth - 1) if chance < 0.42 and depth else self._character()
        if random.random() < 0.55:
            return atom
        self._repeated_groups += atom.startswith("(")
        return atom + random.choice(REPEATS) + random.choice(["", "", "?"])

    def _group(self, depth):
        opening = self._random.choice(["", "", "?P", "?:", "?:", "?i:", "?s-i:", "?m:"])
        self._groups += opening in ("", "?P")
        name = f"<g{self._groups}>" if opening == "?P" else ""
        return f"({opening}{name}{self._alternatives(depth)})"

    def _character(self):
        one, other = map(re.escape, self._random.choices(self._alphabet, k=2))
        return self._random.choice(
            [one, one, one, one, f"[^{one}]", f"[{one}{other}]", *self._random.sample(CLASSES, 2)]
        )


def records_from(random, texts):
    """Return the records that put a random pattern to each use, on so many texts."""
    author = Author(random)
    pattern = author.pattern()
    return [
        (use, (pattern, text, random.choice(TEMPLATES), random.choice([0, 0, 0, 1, 2, -1])))
        for text in [author.text() for _ in range(texts)]
        for use in range(USES)
    ]


def compare_with_re(records):
    """Assert that both ways agree, and that the evaluator finishes every record that does not raise."""
    python, compiled = _runners()
    about, before = ascii([operands for _, operands in records[::USES]]), compiled.share.compiled
    expected = python.run(records)
    assert_alike(expected, compiled.run(records), about)
    assert compiled.share.compiled - before == len(records) - len(expected.errors), about


@functools.cache
def _runners():
    with module_of(MAPPER) as fresh:
        return [Runner(fresh()["code"], is_compiled=way) for way in (False, True)]
