"""Translates a regular expression into the steps that the evaluator's matcher takes.

A step that succeeds goes on to the next. One that fails goes back to the last choice that is still open.

| kind | does |
|---|---|
| `text` | takes `text` |
| `run` | takes from `least` to `most` of `members`, as many as it can, and gives them back one by one |
| `lazy` | takes any number of `members`, as few as it can |
| `choice`, `jump` | goes on, and to the step at `offset` if that fails; goes there at once |
| `mark`, `undone_mark` | notes where a group begins or ends. The second is undone by going back over it. |
| `start`, `line_start`, `end`, `last_line_end`, `line_end` | tests the position |
| `boundary` | tests that exactly one neighbour is among `members` |
| `if`, `unless` | tries the steps up to their `found`, from `least` characters back, then goes to `offset` |
| `found`, `done` | ends a lookaround; ends the match |

The tree comes from the private parser of `re`, so whatever is not recognised is left to `re`. So is whatever
has subtle rules there. Which characters a class has is never worked out here: `re` is asked about each.
"""

import re
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

UNBOUNDED = 1 << 31  # No text has so many characters.
MOST_STEPS = 2000

_KNOWN_FLAGS = re.ASCII | re.UNICODE | re.IGNORECASE | re.MULTILINE | re.DOTALL | re.VERBOSE
_CHARACTERS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_ANCHORS = {  # the step's kind without MULTILINE, and with it
    "AT_BEGINNING": ("start", "line_start"),
    "AT_BEGINNING_STRING": ("start", "start"),
    "AT_END": ("last_line_end", "line_end"),
    "AT_END_STRING": ("end", "end"),
}

# A set of bytes is the bits of an integer, and has two more members.
_ASCII = (1 << 0x80) - 1
_LEADING = (1 << 0x100) - (1 << 0xC0)  # the bytes with which the other characters begin
_END = 1 << 0x100  # of the text
_DONE = 1 << 0x101  # The match can end here, with nothing more to test.
_ANYTHING = _ASCII | _LEADING | _END

Node = tuple[Any, Any]  # an operator of the parser, and its argument


class Members(NamedTuple):
    """A class of characters."""

    matches: Callable[[str], object]
    first_bytes: int  # It may have too many of those that are not ASCII.
    all_but: bytes = b""  # the only character that is no member, if that is known and is ASCII


class Step(NamedTuple):
    """One step of a match."""

    kind: str
    text: bytes = b""
    members: Members | None = None
    least: int = 0
    most: int = 0
    offset: int = 0  # from this step to another
    mark: int = 0  # twice a group's number for its start, and one more for its end
    can_start: bytes = b""  # for each byte, and then the text's end: whether the step could succeed there
    gives_back: bool = False  # Giving back a character of the run could help.
    gives_back_ascii: bool = False  # That is so even of an ASCII one.


class Translation(NamedTuple):
    """All that the matcher needs to know of a pattern."""

    steps: list[Step]
    names: list[bytes]  # of the groups from 0 on. One that has no name has an empty one.
    required: bytes  # Every match contains this.


class _Place(NamedTuple):
    """What a part of a pattern lies inside."""

    flags: int
    is_optional: bool = False  # A match may go round it, or through it again.
    is_repeated: bool = False
    may_capture: bool = True

    def as_alternative(self) -> "_Place":
        # A group that only some rounds of a repeat set is restored by `re` in ways of its own.
        return self._replace(is_optional=True, may_capture=self.may_capture and not self.is_repeated)


class _Unknown(Exception):
    """The pattern is left to `re`."""


def translate(pattern: re.Pattern[Any]) -> Translation | None:
    """Return a pattern's translation, or None if it is left to `re`."""
    if type(pattern.pattern) is not str or pattern.flags & ~_KNOWN_FLAGS.value:
        return None
    # This is common, and a longest run of \w begins and ends at a boundary anyway.
    source = r"\w+" if pattern.pattern == r"\b\w+\b" else pattern.pattern
    try:
        with warnings.catch_warnings(action="ignore"):  # Compiling the pattern has given them already.
            tree = re._parser.parse(source, pattern.flags)  # type: ignore[attr-defined]
        steps = [*_sequence(tree, _Place(pattern.flags)), Step("done")]
    except Exception:  # Another Python's parser may differ in any way.
        return None
    names = {number: name.encode() for name, number in pattern.groupindex.items()}
    return Translation(
        _with_foresight(steps),
        [names.get(group, b"") for group in range(pattern.groups + 1)],
        _required(steps),
    )


def _sequence(nodes: Iterable[Node], place: _Place) -> list[Step]:
    steps = []
    is_exact = not place.flags & re.IGNORECASE.value
    for is_text, neighbours in groupby(nodes, lambda node: is_exact and node[0].name == "LITERAL"):
        if is_text:
            text = "".join(chr(code) for _, code in neighbours)
            steps.append(Step("text", text.encode("utf-8", "surrogatepass")))
        else:
            steps += [step for node in neighbours for step in _steps_of(node, place)]
    if len(steps) > MOST_STEPS:
        raise _Unknown
    return steps


def _steps_of(node: Node, place: _Place) -> list[Step]:
    match node[0].name, node[1]:
        case name, _ if name in _CHARACTERS:
            return [Step("run", members=_members(node, place.flags), least=1, most=1)]
        case "MAX_REPEAT" | "MIN_REPEAT" as name, (least, most, body):
            return _repeat(body, least, min(most, UNBOUNDED), place, is_lazy=name == "MIN_REPEAT")
        case "BRANCH", (None, branches):
            return _either([_sequence(branch, place.as_alternative()) for branch in branches])
        # A search in `re` does not always heed a group's own choice of ASCII or Unicode.
        case "SUBPATTERN", (None, added, removed, body) if not added & (re.ASCII | re.UNICODE | re.LOCALE):
            return _sequence(body, place._replace(flags=(place.flags | added) & ~removed))
        case "SUBPATTERN", (int(group), 0, 0, body) if place.may_capture:
            kind = "undone_mark" if place.is_optional else "mark"
            return [Step(kind, mark=2 * group), *_sequence(body, place), Step(kind, mark=2 * group + 1)]
        case "AT", where if where.name == "AT_BOUNDARY":
            (word,) = re._parser.parse(r"\w")  # type: ignore[attr-defined]
            return [Step("boundary", members=_members(word, place.flags & ~re.IGNORECASE.value))]
        case "AT", where if where.name in _ANCHORS:
            return [Step(_ANCHORS[where.name][bool(place.flags & re.MULTILINE.value)])]
        case "ASSERT" | "ASSERT_NOT" as name, (1 | -1 as direction, body):
            steps = [*_sequence(body, place._replace(may_capture=False)), Step("found")]
            back = min(body.getwidth()[0], UNBOUNDED) if direction < 0 else 0
            return [Step("if" if name == "ASSERT" else "unless", least=back, offset=len(steps) + 1), *steps]
    raise _Unknown


def _either(branches: list[list[Step]]) -> list[Step]:
    """Return the steps that try each of some branches in turn."""
    steps = branches[-1]
    for branch in reversed(branches[:-1]):
        steps = [Step("choice", offset=len(branch) + 2), *branch, Step("jump", offset=len(steps) + 1), *steps]
        if len(steps) > MOST_STEPS:
            raise _Unknown
    return steps


def _repeat(body: Any, least: int, most: int, place: _Place, *, is_lazy: bool) -> list[Step]:
    if least >= UNBOUNDED:
        raise _Unknown
    if len(body) == 1 and body[0][0].name in _CHARACTERS:
        run = Step("run", members=_members(body[0], place.flags), least=least, most=most)
        if not is_lazy:
            return [run]
        if most == UNBOUNDED:
            lazy = Step("lazy", members=run.members)
            return [run._replace(most=least), lazy] if least else [lazy]
    if least != most:
        place = place.as_alternative()
    if most > 1:
        if not body.getwidth()[0]:  # `re` has its own rules for a round that takes nothing.
            raise _Unknown
        place = place._replace(is_repeated=True, may_capture=place.may_capture and not is_lazy)
    once = _sequence(body, place)
    if (len(once) + 1) * (least if most == UNBOUNDED else most) > MOST_STEPS:
        raise _Unknown
    if most == UNBOUNDED:
        rest = _optional([*once, Step("jump")], is_lazy=is_lazy)
        rest[-1] = Step("jump", offset=1 - len(rest))
    else:
        rest = []
        for _ in range(most - least):
            rest = _optional(once + rest, is_lazy=is_lazy)
    return once * least + rest


def _optional(steps: list[Step], *, is_lazy: bool) -> list[Step]:
    return _either([[], steps]) if is_lazy else [Step("choice", offset=len(steps) + 1), *steps]


def _members(node: Node, flags: int) -> Members:
    """Return the class of a node that matches one character."""
    operator, argument = node
    return _remembered_members(operator, tuple(argument) if operator.name == "IN" else argument, flags)


@lru_cache(1024)
def _remembered_members(operator: Any, argument: Any, flags: int) -> Members:
    parser, compiler = re._parser, re._compiler  # type: ignore[attr-defined]
    node = operator, list(argument) if operator.name == "IN" else argument
    matches = compiler.compile(parser.SubPattern(parser.State(), [node]), flags).fullmatch
    others = bytes(code for code in range(0x80) if not matches(chr(code)))
    lacks_one = operator.name == "ANY" or (operator.name == "NOT_LITERAL" and not flags & re.IGNORECASE.value)
    first_bytes = _LEADING | (_ASCII - sum(1 << code for code in others))
    return Members(matches, first_bytes, others if lacks_one else b"")


def _with_foresight(steps: list[Step]) -> list[Step]:
    """Note on each step where it could succeed, and on each run whether giving back could help."""
    starts, before = [0] * (len(steps) + 1), None
    while starts != before:  # A jump back needs another pass.
        before = starts.copy()
        for index, step in reversed(list(enumerate(steps))):
            starts[index] = _starts_of(step, starts[index + 1], starts[index + step.offset])
    noted = []
    for step, own, following in zip(steps, starts, starts[1:], strict=False):
        # If the match could end after a shorter run with no further test, it could after the longest too.
        shared = step.members.first_bytes & following if step.members and step.least < step.most else 0
        noted.append(
            step._replace(
                can_start=_table(own), gives_back=shared != 0, gives_back_ascii=shared & _ASCII != 0
            )
        )
    return noted


def _starts_of(step: Step, following: int, at_offset: int) -> int:
    """Return the bytes at which a step could succeed, given those of the steps to which it leads."""
    match step.kind:
        case "text":
            return 1 << step.text[0]
        case "run" | "lazy" if step.members:
            return step.members.first_bytes | (0 if step.least else following)
        case "choice":
            return following | at_offset
        case "jump":
            return at_offset
        case "mark" | "undone_mark":
            return following
        case "end":
            return _END
        case "last_line_end" | "line_end":
            return _END | 1 << ord("\n")
        case "found" | "done":
            return _DONE
    after_test = at_offset if step.offset else following
    return _ANYTHING if after_test & _DONE else after_test


@lru_cache(1024)
def _table(starts: int) -> bytes:
    starts = _ANYTHING if starts & _DONE else starts
    return bytes(starts >> byte & 1 for byte in range(0x101))


def _required(steps: list[Step]) -> bytes:
    """Return the longest text that no match can go round."""
    longest, certain_from = b"", 0
    for index, step in enumerate(steps):
        if index >= certain_from:
            longest = max(longest, step.text, key=len)
        certain_from = max(certain_from, index + step.offset)
    return longest
