"""A program for the evaluator: instructions on registers, and the constants that they read.

Registers from 0 up are variables, of which the first two get the record's key and value. Those from -1 down
are the constants. An instruction that is not in this table is an operation, which sets `target` from its
operands: in the core if that knows the case, and otherwise by calling `definition`.

| name | operands | does |
|---|---|---|
| `move` | value | sets the target |
| `jump`, `jump_if`, `jump_unless` | none, or a condition | goes to the destination |
| `cursor` | iterable | sets the target to a cursor at its start |
| `next` | iterable, cursor | sets the target to the next item, or at the end goes to the destination |
| `step` | number, stop, step | does the same for a range |
| `unpack` | sequence, variables... | sets the variables to its items |
| `clear`, `check` | none; variable | unsets the target; gives up if the variable is unset |
| `emit`, `count` | key, value; name, amount | holds a pair or a count until the record is done |
| `pass` | key, value, number | counts a pair that the function of that number gives to the next |
| `end`, `give_up` | none | finishes the record; leaves it to Python |
"""

from collections.abc import Callable
from operator import call, is_
from typing import NamedTuple

from mapreduce.analysis.pure import is_inert

Register = int
KEY, VALUE = 0, 1


class Refusal(Exception):
    """Some code cannot be compiled. The message is what it does, such as `calls print`."""

    place = ""  # the file and line of the statement

    def reason(self) -> str:
        """Return the message as a clause that has its subject."""
        return f"{self.place or 'it'} {self}"


class Instruction(NamedTuple):
    """One step of a program."""

    name: str
    target: Register
    operands: tuple[Register, ...]
    definition: Callable[..., object] | str | None  # a function, or the name of the first operand's method
    keywords: tuple[str, ...]  # the names of the last operands, in a call of the definition
    destination: int
    place: str  # the file and line that it comes from
    reason: str = ""  # for `give_up`, what the code does there


class Binding(NamedTuple):
    """What a global, a closure's variable or an attribute was when the program was made."""

    look_up: Callable[[], object]
    value: object
    register: Register | None  # the constant that holds it, or None if it has shaped the instructions


class Program:
    """The translation of one function, or of several that each take the pairs of the one before.

    Other code may run between records, and set what the function reads. So nothing is assumed to stay as it
    is: the evaluator asks `is_current` whenever any has run.
    """

    def __init__(
        self,
        instructions: list[Instruction],
        variables: int,
        constants: list[object],
        bindings: list[Binding],
        *,
        functions: int,
        may_change: bool,
    ) -> None:
        self.functions = functions
        self.may_change = may_change  # It may change the lists and dicts of its records.
        self.instructions, self.variables, self.constants = instructions, variables, constants
        self._look_ups = [binding.look_up for binding in bindings]
        self._values = [binding.value for binding in bindings]
        self._registers = [binding.register for binding in bindings]

    def is_current(self) -> bool:
        """Return whether every name that it reads still stands for the same object."""
        return all(map(is_, map(call, self._look_ups), self._values))

    def renew(self) -> bool:
        """Take up the present values as constants. Return False if the instructions no longer hold."""
        for number, value in enumerate(map(call, self._look_ups)):
            if value is self._values[number]:
                continue
            register = self._registers[number]
            if register is None or not is_inert(type(value)):
                return False
            self._values[number] = self.constants[-register - 1] = value
        return True

    def left_to_python(self) -> list[Instruction]:
        """Return the instructions that stand for statements which were not compiled."""
        return [instruction for instruction in self.instructions if instruction.reason]

    def first_look_up(self) -> tuple[object, str | None]:
        """Return the table of its first join, with the record's field that is the key, or None for its key.

        The table is None if there is no join, or if its key is anything else.
        """
        records, fields = {VALUE}, dict[Register, str | None]({KEY: None})
        for name, target, operands, *_ in self.instructions:
            if name in ("records_matching", "has_match") and operands[1] in fields:
                return self.constants[-operands[0] - 1], fields[operands[1]]
            if name in ("as_dict", "move") and operands[0] in records:
                records.add(target)
            elif name == "field" and operands[0] in records:
                if isinstance(field := self.constants[-operands[1] - 1], str):
                    fields[target] = field
            elif name == "move" and operands[0] in fields:
                fields[target] = fields[operands[0]]
        return None, None
