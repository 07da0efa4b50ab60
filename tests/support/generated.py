"""Writes random mappers and reducers in the compiler's language, and records for them.

A template has holes. `<int>` is any expression of that type, `<int x:str>` is one that may also use the
string `x`, and `<=int>` is a variable. A line that is only `<block>` stands for some statements.
"""

import re
from textwrap import indent

from tests.support import corners

CONSTANTS = """
LIMIT, RATE, MARK = 3, 0.25, "é"
STOP = {"a", "the", "é", "of", "b", "c", "d", "e", "f", "g"}
NAMES = ["b", "a", "the"]
PRICES = {"a": 1, "the": 2**62, "é": -3}
NESTED = {"grid": [[1], [2, 3]], "pair": ("a", 1)}
WORD, LETTERS = re.compile(r"\\w+"), re.compile("[a-z]+", re.I)
UNSEEN = []
"""
LEAVES = {
    "int": ["0", "1", "2", "-1", "7", "LIMIT", 'row["n"]', 'row["n"]', 'row["m"]', 'row["inner"]["n"]'],
    "small": ["0", "1", "2", "3", "-1", "-2", "True"],
    "float": ["0.5", "-0.0", "1e308", "RATE", 'row["f"]', 'row["f"]'],
    "bool": ["True", "False", 'row["yes"]'],
    "str": ['""', '"a"', '" The,é "', "MARK", 'row["s"]', 'row["s"]', 'row["t"]'],
    "part": ['" "', '","', '"a"', '"é"', '"th"', '"\\0"', '"\\ud83d"'],
    "ints": ["[]", "[3, 1, 2]", 'list(row["ints"])', 'row["ints"][:]', 'row["ints"]'],
    "strs": ['["b", "a"]', "NAMES[:]", 'row["s"].split()', 'row["strs"].copy()', 'row["strs"]'],
    "floats": ["[0.1, 0.2, 0.3]", 'list(row["floats"])'],
    "pair": ['("a", 1)', 'NESTED["pair"]', '(row["t"], row["m"])'],
    "pairs": ["[]", 'list(row["table"].items())'],
    "table": ["{}", "dict(PRICES)", 'dict(row["table"])', 'row["table"].copy()'],
    "counter": ["Counter()", 'Counter(row["strs"])'],
    "set": ["set()", 'set(row["strs"])'],
    "grid": ["[[], [1]]", '[list(x) for x in row["grid"]]', 'list(row["grid"])', 'NESTED["grid"][:]'],
    "index": ["defaultdict(list)"],
    "any": ["None", 'row["any"]', 'row.get("absent")', "key"],
    "key": ["key", 'row["t"]'],
    "each_int": ["range(3)", 'row["ints"]'],
    "each_str": ['row["strs"]', "NAMES", "STOP", "PRICES"],
    "each_pair": ['row["table"].items()', "PRICES.items()"],
}
# The alternatives of each type are parted by semicolons and line ends.
_EXPRESSIONS = {
    "int": """
        (<int> + <int>); (<int> - <int>); (<int> * <int>); (<int> // (<int> or 1)); (<int> % (<int> or 5))
        (<int> & <int>); (<int> | <int>); (<int> ^ <int>); (<int> << 3); (<int> >> 2); (<int>) ** 2; (-<int>)
        (~<int>); abs(<int>); int(<bool>); int(str(<int>)); int(row["digits"]); round(<float> % 99)
        math.floor(<float> % 9); math.ceil(<float> % 9); int(<float> % 1e19); (<bool> + <bool>); len(<str>)
        len(<strs>); len(<table>); len(<set>); len(<index>); sum(<each_int>); min(<int>, <int>)
        max(<each_int>, default=<int>); min(<each_int>, key=lambda x: <int x:int>, default=0)
        max(<int>, <int>, <int>, key=abs); <str>.find(<part>); <str>.find(<part>, <small>)
        <str>.count(<part>); <ints>.count(<int>); (<ints> + [0, 1])[<small> % 2]; <pair>[1]
        <table>.get(<str>, <int>); PRICES.get(<str>, 0); <counter>[<str>]
        sum(<int x:str> for x in <each_str> if <bool x:str>)
        next((x for x in <each_int> if <bool x:int>), <int>); (lambda x: <int x:int>)(<int>)
        ord((<str> + "a")[0]); (<=ints>.pop() if <=ints> else 0); <=table>.setdefault(<str>, <int>)
        <=table>.pop(<str>, 0); divmod(<int>, 7)[1]; (<int> and <int>); sum(<table>.values())
        math.gcd(<int>, 12)
    """,
    "float": """
        (<float> + <float>); (<float> - <int>); (<int> * <float>); (<float> * <float>); (<int> / (<int> or 3))
        (<float> / (<float> or 3)); (<float> // 2); (<float> % 1.5); (<float> % 9) ** 1.5; (-<float>)
        abs(<float>); float(<int>); float(str(<float>)); float(row["digits"]); round(<float>, <small>)
        math.sqrt(abs(<float>)); sum(<floats>, 0.0); (sum(<floats>) + 0.0); min(<float>, <float>)
        max(<floats>, default=0.0); math.log(abs(<float>) + 1); (sum(<ints>) / (len(<ints>) or 1))
    """,
    "bool": """
        (<int> < <int>); (<int> >= <float>); (<float> == <float>); (<int> != <int>); (<int> <= <int> < <int>)
        (<str> > <str>); (<str> == <str>); (<pair> < <pair>); (<ints> <= <ints>); (<any> == <any>)
        (not <any>); (<bool> and <bool>); (<bool> or <bool>); bool(<any>); (<any> is None)
        (<any> is not True); (<part> in <str>); (<str> in STOP); (<str> not in <table>); (<str> in <set>)
        (<int> in <ints>); (<int> in (1, 2.0, "a")); (<str> in {"a", "é", "the"}); (<pair> in <pairs>)
        (<int> in range(5)); <str>.startswith(<part>); <str>.endswith((<part>, <str>)); <str>.isalpha()
        <str>.isdigit(); <str>.isalnum(); <str>.isascii(); <str>.isspace(); <str>.isupper()
        math.isnan(<float>); math.isfinite(<float>); isinstance(<any>, int); isinstance(<any>, (str, list))
        isinstance(<any>, dict); bool(WORD.match(<str>)); any(<bool x:str> for x in <each_str>)
        all(<bool x:int> for x in <each_int>); all(<each_int>)
    """,
    "str": r"""
        (<str> + <str>); (<str> * <small>); <str>.lower(); <str>.upper(); <str>.title(); <str>.casefold()
        <str>.strip(); <str>.lstrip(); <str>.rstrip(); <str>.strip(<str>); <str>.lstrip(<part>)
        <str>.rstrip(<part>); <str>.removeprefix(<part>); <str>.removesuffix(<part>)
        <str>.replace(<part>, <part>); <str>[<small>:]; <str>[:<int>]; <str>[<small>:<small>]; <str>[::-1]
        (<str> + "abé")[<small> % 3]; <part>.join(<each_str>); <str>.partition(<part>)[<small> % 3]
        <str>.rpartition(<part>)[<small> % 3]; <str>.split(<part>)[-1]; str(<int>); str(<any>); repr(<any>)
        f"{<=int>}:{<=str>}"; f"{<=float>:.2f}{<=str>!r:>{LIMIT}}"; f"{row['any']}{row['n']:05d}"
        ("%s-%d" % <pair>); "{}/{}".format(<any>, <float>); <pair>[0]; re.sub(r"\s+", <part>, <str>)
        re.sub(r"[^\w\s]", "", <str>); LETTERS.sub("_", <str>); json.dumps(<table>)
        max(<each_str>, key=len, default=""); min(<each_str>, default=<str>); (<str> or <str>)
        max(<=table>, key=<=table>.get, default=""); <str>.zfill(4); <str>.encode("utf-8", "replace").decode()
    """,
    "ints": """
        [<int>, <int>]; list(<each_int>); sorted(<each_int>); sorted(<each_int>, reverse=<bool>)
        (<ints> + <ints>); sorted(<each_int>, key=lambda x: <int x:int>); <ints>[<small>:]; <ints>[::2]
        (<ints> * <small>); [<int x:str> for x in <each_str>]
        [<int x:int> for x in <each_int> if <bool x:int>]; [*<each_int>, <int>]
        [<int x:int y:ints> for y in <grid> for x in y]; (<grid> + [[]])[0]; <=index>[<str>]
        (<ints> or <ints>); json.loads(json.dumps(<ints>)); heapq.nlargest(2, <each_int>); sum(<grid>, [])
        max(<grid>, default=[])
    """,
    "strs": r"""
        [<str>, <str>]; <str>.split(); <str>.split(<part>); <str>.split(None, <small>)
        <str>.rsplit(<part>, 1); <str>.split(<part>, maxsplit=<small>); <str>.splitlines(); list(<each_str>)
        sorted(<each_str>); sorted(<each_str>, key=len, reverse=<bool>); sorted(<each_str>, key=str.lower)
        WORD.findall(<str>); LETTERS.findall(<str>); re.findall(r"\d+", <str>); re.findall(r"\b\w+\b", <str>)
        re.split(r"\W+", <str>); [<str x:str> for x in <each_str> if <bool x:str>]; <strs>[:<small>]
        (<strs> + <strs>); [<str x:str y:int> for x, y in <each_pair>]
    """,
    "floats": "[<float>, <float>, <float>]; [<float x:int> for x in <each_int>]; sorted(<floats>)",
    "pair": """
        (<str>, <int>); max(<each_pair>, key=itemgetter(1), default=<pair>); tuple([<str>, <int>]); <pair>[:]
        ((<str>,) + (<int>,)); min(<pair>, <pair>)
    """,
    "pairs": """
        list(<each_pair>); sorted(<each_pair>); sorted(<each_pair>, key=lambda x: (-x[1], x[0]))
        [<pair>, <pair>]; sorted(<each_pair>, key=itemgetter(1, 0), reverse=True); <counter>.most_common()
        <counter>.most_common(<small>); [(x, <int x:str>) for x in <each_str>]
    """,
    "table": """
        {"a": <int>, "b": <int>}; {<str>: <int>, <str>: <int>}; dict(<each_pair>); {**<table>, "a": <int>}
        {<str x:str>: <int x:str> for x in <each_str>}; dict(<counter>); (<table> | <table>); dict(a=<int>)
        dict.fromkeys(<strs>, 0); json.loads(json.dumps(<table>)); {x: len(y) for x, y in <index>.items()}
    """,
    "counter": "Counter(<each_str>); Counter(<str x:str> for x in <each_str>); Counter(<str>[:9])",
    "set": "set(<each_str>); {<str>, <str>}; {<str x:str> for x in <each_str>}; (<set> & STOP)",
    "grid": "[<ints>, <ints>]; [<ints x:int> for x in <each_int>]; sorted(<grid>); list(<index>.values())",
    "any": """
        <int>; <float>; <bool>; <str>; <ints>; <strs>; <floats>; <pair>; <pairs>; <table>; <counter>; <set>
        <grid>; <index>; (<any>, <any>); [<any>, <any>]; {"x": <any>, 1: <any>}; row; <int>; <str>; <float>
    """,
    "key": "<str>; <str>; <int>; <pair>; (<key>, <key>); <bool>; None; <float>",
    "each_int": """
        <ints>; <ints>; range(<small>, <int> % 5); range(4, <small>, -2); map(len, <each_str>)
        <table>.values(); (<int x:int> for x in <each_int> if <bool x:int>); filter(None, <each_int>)
        reversed(<ints>); iter(<ints>); map(lambda x: <int x:int>, <each_int>)
        (y - x for x, y in pairwise(<each_int>)); set(<ints>)
        (x * y for x, y in enumerate(<each_int>, <small>)); itertools.chain(<ints>, <ints>); tuple(<ints>)
    """,
    "each_str": """
        <strs>; <strs>; <str>[:5]; <table>; <table>.keys(); <set>; <counter>; map(str.strip, <each_str>)
        map(str, <each_int>); filter(lambda x: <bool x:str>, <each_str>); (<str x:str> for x in <each_str>)
        (x.group() for x in WORD.finditer(<str>))
    """,
    "each_pair": """
        <pairs>; <table>.items(); <counter>.items(); zip(<strs>, <ints>); zip(<str>, range(3))
        ((y, x) for x, y in enumerate(<each_str>)); ((x, <int x:str>) for x in <each_str>)
    """,
}
EXPRESSIONS = {kind: re.split(r"; |\n\s*", text.strip()) for kind, text in _EXPRESSIONS.items()}
# What a loop assigns is cut down, so that nothing doubles each time round.
STATEMENTS = [
    *("<=int> = <int> % 2**65", "<=int> += <int> % 2**63", "<=int> -= 1", "<=int> *= 3", "<=int> //= 2"),
    *(
        "<=float> = <float>",
        "<=float> += <float>",
        "<=float> /= 3",
        "<=str> = <str>[:400]",
        "<=str> += <str>[:3]",
    ),
    *(
        "<=ints> = <ints>[:9]",
        "<=ints> = <=ints>",
        "<=strs> = <strs>[:9]",
        "<=table> = <table>",
        "<=set> = <set>",
    ),
    *("<=int>, <=int> = <=int>, <=int>", "<=str>, <=int> = <pair>", "<=int> = <=int> = <int> % 9"),
    *("<=int>, *<=ints> = <ints>[:5] + [1]", "(<=str>, <=int>), <=float> = <pair>, <float>"),
    *("<=int>, <=table>[<str>] = <int> % 9, <=int>", "<=int> = <=int> + (<=int> := <int> % 9) + <=int> % 9"),
    *(
        "<=ints>.append(<int>)",
        "<=ints>.extend(<ints>[:3])",
        "<=ints> += <ints>[:2]",
        "<=strs>.append(<str>)",
    ),
    *("<=ints>.extend(len(x) for x in <str>[:3])", "<=ints>.sort()", "<=strs>.sort(key=len, reverse=<bool>)"),
    *(
        "<=ints>.sort(key=lambda x: <int x:int>)",
        "<=grid>.append(<=ints>)",
        "<=grid> = [<=ints>, <ints>[:3]]",
    ),
    *(
        "<=table>[<str>] = <int>",
        "<=table>.update(<table>)",
        "<=table>.update(<each_pair>)",
        "<=set>.add(<str>)",
    ),
    *("<=counter>[<str>] += <int>", "<=counter>.update(<each_str>)", "<=set>.update(<each_str>)"),
    *("<=index>[<str>].append(<int>)", "assert <bool> or <bool> or <any> is not None", "<any>"),
    "if len(<=ints>) > 1:\n    <=ints>[<small> % 2] += 1",
    "if <=grid>:\n    <=grid>[-1].append(<int>)",
    'if "a" in <=table>:\n    del <=table>["a"]',
    "if <bool> and <bool> and <bool>:\n    UNSEEN.append(<int>)",
    "if <bool> and <bool> and <bool>:\n    raise ValueError(<str>)",
]
_FUEL = "    fuel -= 1\n    if fuel < 0:\n        break\n"
BLOCKS = [
    "if <bool>:\n    <block>",
    "if <any>:\n    <block>\nelif not <bool> or <bool>:\n    <block>\nelse:\n    <block>",
    "if (found := <int>) > 1:\n    <block found:int>",
    "if <bool> or <bool>:\n    late = <int>\n<block late:int>",
    f"for item in <each_int>:\n{_FUEL}    <loop item:int>",
    f"for word in <each_str>:\n{_FUEL}    <loop word:str>",
    f"for word in <each_str>:\n{_FUEL}    <loop word:str>\nelse:\n    <block>",
    f"for word, item in <each_pair>:\n{_FUEL}    <loop word:str item:int>",
    f"for item, word in enumerate(<each_str>):\n{_FUEL}    <loop word:str item:int>",
    f"for <=str>, <=int> in <each_pair>:\n{_FUEL}    <loop>",
    f"for line in <grid>:\n{_FUEL}    <loop line:ints>",
    f"while <bool>:\n{_FUEL}    <loop>\nelse:\n    <block>",
    "try:\n    <=int> = int(row['digits'])\n    <block>\nexcept ValueError:\n    <block>\nelse:\n    <block>",
    "try:\n    <block>\nexcept (KeyError, ZeroDivisionError, OverflowError):\n    <block>",
]
VARIABLES = [
    *(
        ("n", "int"),
        ("m", "int"),
        ("f", "float"),
        ("s", "str"),
        ("t", "str"),
        ("numbers", "ints"),
        ("more", "ints"),
    ),
    *(("words", "strs"), ("table", "table"), ("counts", "counter"), ("seen", "set"), ("grid", "grid")),
    ("index", "index"),
]
_HOLE = re.compile(r"^( *)<(block|loop)([\w :]*)>$|<(=?)([a-z_]+)((?: \w+:\w+)*)>", re.MULTILINE)


class _NoSuchVariable(Exception):
    pass


class Author:
    """Writes one module. Its mapper or reducer is called `code`."""

    def __init__(self, random):
        self._random = random
        self._extras = {}  # for each type, the further expressions that are in scope, such as helpers' calls
        self._effects = []  # the statements by which the present function emits and counts

    def module(self, *, is_reducer):
        shape = self._random.choice(["function", "function", "method", "method", "closure", "lambda"])
        text = CONSTANTS + "".join(self._helper(number) for number in range(self._random.randrange(3)))
        if shape == "lambda":
            if is_reducer:
                return text + self._filled("code = lambda key, rows: [<any> for row in rows]\n", {}, 3)
            return text + f"code = lambda key, row: {self._result({})}\n"
        parameters = "key, rows" if is_reducer else "key, row"
        if shape == "function":
            return f"{text}def code({parameters}):\n{self._main(is_reducer, [])}"
        if shape == "closure":
            self._offer(int="limit", strs="known[:]")
            function = indent(f"def code({parameters}):\n{self._main(is_reducer, [])}", "    ")
            return f"{text}def make(limit, known):\n{function}    return code\ncode = make(2, ['a', 'é'])\n"
        self._offer(int="self.limit", each_str="self.known")
        methods = "limit, known = 2, ('a', 'é')\n" + self._helper(9, is_method=True)
        counts = ["self.context.count(<str>)", 'self.context.count("n", <int> % 99 - 9)']
        base, method = ("Reducer", "reduce") if is_reducer else ("Mapper", "map")
        methods += f"def {method}(self, {parameters}):\n{self._main(is_reducer, counts)}"
        return f"{text}class Code({base}):\n{indent(methods, '    ')}code = Code()\n"

    def _offer(self, **templates):
        for kind, template in templates.items():
            self._extras[kind] = [*self._extras.get(kind, []), template]

    def _helper(self, number, *, is_method=False):
        """Return a function or a generator, which later code may call."""
        kind = self._random.choice(["int", "str", "ints", "bool", "each_int", "each_pair"])
        given = self._random.choice(["int", "str", "ints", "table"])
        if kind.startswith("each_"):
            item = "<int>" if kind == "each_int" else "<str>, <int>"
            effects, last = (
                [f"yield {item}", f"yield from <{kind}>", "if <bool>:\n    return"],
                f"yield {item}",
            )
        else:
            effects, last = [f"if <bool>:\n    return <{kind}>"], f"return <{kind}>"
        body = self._body({"given": given, "extra": "int"}, effects, last, size=2)
        # A comprehension would never end if its helper appended to the list that it goes through.
        lists = ['row["ints"]', 'row["strs"]', 'row["grid"]', *["given"] * (given == "ints")]
        body = f"    assert {' + '.join(f'len({each})' for each in lists)} < 99\n{body}"
        owner, own = ("self.", "self, ") if is_method else ("", "")
        extra = self._random.choice(["", ", <int>", ", extra=<int>"])
        self._offer(**{kind: f"{owner}helper_{number}(key, row, <{given}>{extra})"})
        return f"def helper_{number}({own}key, row, given, extra=2):\n{body}"

    def _main(self, is_reducer, counts):
        first, style = "", self._random.choice(["yield", "yield", "list", "result"])
        if is_reducer:
            first = "    row = rows[-1]\n"
            self._offer(each_int="(<int> for row in rows)", int="len(rows)")
            self._offer(each_str='(x["s"] for x in sorted(rows, key=lambda row: <int>))')
        if style == "yield":
            effects = ["yield <key>, <any>", "yield <pair>", "yield from <each_pair>", "yield [<key>, <any>]"]
            last = "yield <key>, <state>"
        elif style == "list":
            first += "    out = []\n"
            effects, last = ["out.append((<key>, <any>))"], "out.append((key, <state>))\nreturn out"
        elif is_reducer:
            effects, last = ["if <bool>:\n    return <any>"], "return <state>"
        else:
            effects, last = [f"if <bool>:\n    return {self._result({})}"], "return [(<key>, <state>)]"
        return first + self._body({}, effects + counts, last, size=5)

    def _result(self, variables):
        results = [
            "[(<key>, <any>), <pair>]",
            "[(x, <any x:str>) for x in <each_str>]",
            "<pairs>",
            "<each_pair>",
        ]
        return self._one_of([*results, "[(<key>, <any>)] if <bool> else None"], variables, 3)

    def _body(self, variables, effects, last, size):
        lines, outer_extras, self._effects = ["fuel = 12"], dict(self._extras), effects
        for name, kind in self._random.sample(VARIABLES, 2 * size):
            lines.append(f"{name} = {self._expression(kind, variables, 1)}")
            variables = variables | {name: kind}
        if self._random.random() < 0.3:
            inner = self._random.choice(
                ["def inner(z):\n    return <int z:int>", "inner = lambda z: <int z:int>"]
            )
            lines.append(self._filled(inner, variables, 2))
            self._offer(int="inner(<int>)")
        lines += [
            self._statement(variables, 2, is_in_loop=False) for _ in range(self._random.randint(1, size))
        ]
        # Variables may be one container, which the evaluator does not emit twice in a value.
        state = [f"list({name})" if kind == "ints" else name for name, kind in variables.items()]
        lines.append(self._filled(last.replace("<state>", f"[{', '.join(state)}]"), variables, 2))
        self._extras = outer_extras
        return indent("\n".join(lines), "    ") + "\n"

    def _statement(self, variables, depth, *, is_in_loop):
        choices = [STATEMENTS, STATEMENTS, self._effects]
        if depth:
            choices += [BLOCKS, BLOCKS]
        if is_in_loop and self._random.random() < 0.2:
            choices = [["if <bool>:\n    continue", "if <bool>:\n    break"]]
        return self._one_of(self._random.choice(choices), variables, 2, depth, is_in_loop)

    def _expression(self, kind, variables, depth):
        roll = self._random.random()
        if depth > 0 and kind in self._extras and roll < 0.2:
            return self._one_of(self._extras[kind], variables, depth - 1)
        if depth > 0 and kind in EXPRESSIONS and (roll < 0.8 or kind == "any"):
            if kind in VARIABLE_KINDS and roll < 0.25:
                return self._filled(f"(<{kind}> if <bool> else <{kind}>)", variables, depth - 1)
            return self._one_of(
                EXPRESSIONS[kind], variables, depth - (kind not in ("any", "key") or roll < 0.4)
            )
        wanted = {"each_int": "ints", "each_str": "strs"}.get(kind, kind)
        names = [name for name, its_kind in variables.items() if its_kind == wanted]
        return self._random.choice(names if names and self._random.random() < 0.7 else LEAVES[kind])

    def _one_of(self, templates, *context):
        while True:
            try:
                return self._filled(self._random.choice(templates), *context)
            except _NoSuchVariable:
                continue

    def _filled(self, template, variables, depth, block_depth=0, is_in_loop=False):
        def fill(hole):
            margin, block, bound_in_block, is_variable, kind, bound = hole.groups()
            inner = variables | dict(each.split(":") for each in (bound or bound_in_block or "").split())
            if block:
                statements = [
                    self._statement(inner, block_depth - 1, is_in_loop=is_in_loop or block == "loop")
                    for _ in range(self._random.randint(1, 3))
                ]
                return indent("\n".join(statements), margin)
            if not is_variable:
                return self._expression(kind, inner, depth)
            names = [name for name, its_kind in variables.items() if its_kind == kind]
            if not names:
                raise _NoSuchVariable
            return self._random.choice(names)

        return _HOLE.sub(fill, template)


VARIABLE_KINDS = {kind for _, kind in VARIABLES}
WORDS = ["a", "the", "The", "of", "b", "é", "cat,", "12", "-3", "A_1", "that"]


def row_of(random):
    """Return a record's value. Some have only everyday parts, and others many corner values."""
    oddness = random.choice([0, 0.1, 0.5])

    def either(usual, unusual):
        return random.choice(unusual) if random.random() < oddness else usual

    def integer():
        return either(random.randint(-5, 20), [*corners.INTEGERS, True, False])

    def real():
        return either(round(random.uniform(-50, 50), 3), corners.FLOATS)

    def word():
        return either(random.choice(WORDS), [*corners.PARTS, *random.sample(corners.special_characters(), 9)])

    def text():
        return either(
            "".join(word() + either(" ", corners.SPACES) for _ in range(random.randrange(5))), corners.TEXTS
        )

    def some(make):
        return [make() for _ in range(random.choice([0, 1, 2, 3, 4, 10]))]

    integers = some(integer)
    return {
        "n": integer(),
        "m": integer(),
        "f": real(),
        "yes": random.random() < 0.5,
        "s": text(),
        "t": either(word(), [corners.LONG]),
        "digits": either(str(random.randrange(1000)), corners.NUMERALS),
        "ints": integers,
        "strs": some(word),
        "floats": some(real),
        "table": dict(some(lambda: (word(), integer()))),
        "grid": [some(integer), either(some(integer), [integers])],
        "inner": {"n": integer()},
        "any": either(random.choice([None, 1, "a", 2.5]), [*corners.ATOMS, *corners.containers()]),
    }
