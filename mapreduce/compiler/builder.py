"""Collects a program's instructions, registers and constants while a function is translated."""

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from mapreduce.compiler.peephole import simplified
from mapreduce.compiler.program import Binding, Instruction, Program, Refusal, Register

MOST_INSTRUCTIONS = 5000  # Helpers are written out at each call, which could go on for very long.
_UNUSED = 2  # the target of the instructions that have no result

Label = int
Definition = Callable[..., object] | str | None


class Builder:
    """A program that is being written. Until it is finished, destinations are labels."""

    def __init__(self) -> None:
        self.place = ""  # the file and line of the statement that is being translated
        self.changes = 0  # how many instructions so far count, or change what other expressions can see
        self._code: list[Instruction] = []
        self._registers = _UNUSED + 1
        self._labels = 0
        self._added = 0  # even the instructions that were taken out again
        self._constants: list[object] = []
        self._literals: dict[tuple[type, str], Register] = {}
        self._bindings: dict[Hashable, Binding] = {}

    def register(self) -> Register:
        self._registers += 1
        return self._registers - 1

    def constant(self, value: object) -> Register:
        """Return a new register that holds this object."""
        self._constants.append(value)
        return -len(self._constants)

    def literal(self, value: object) -> Register:
        """Return the register of a value that is written in the source."""
        key = type(value), repr(value)  # Equality would take 0.0 for -0.0, and (1,) for (True,).
        if key not in self._literals:
            # A field's name is then the very object that a reader has, which is quicker to find.
            self._literals[key] = self.constant(sys.intern(value) if type(value) is str else value)
        return self._literals[key]

    def depend_on(self, key: Hashable, look_up: Callable[[], object]) -> None:
        """Note that the instructions hold only while `look_up` gives what it does now."""
        self._bindings.setdefault((key, "shape"), Binding(look_up, look_up(), None))

    def variable_constant(self, key: Hashable, look_up: Callable[[], object]) -> Register:
        """Return the register that holds whatever `look_up` gives."""
        if key not in self._bindings:
            value = look_up()
            self._bindings[key] = Binding(look_up, value, self.constant(value))
        return cast(Register, self._bindings[key].register)

    def add(
        self, name: str, *operands: Register, target: Register = _UNUSED, to: Label = 0, reason: str = ""
    ) -> None:
        """Add an instruction that CPython has no part in."""
        self._append(Instruction(name, target, operands, None, (), to, self.place, reason))

    def operate(
        self, name: str, definition: Definition, operands: Sequence[Register], keywords: tuple[str, ...] = ()
    ) -> Register:
        """Add an operation, and return the new register that has its result."""
        target = self.register()
        self._append(Instruction(name, target, tuple(operands), definition, keywords, 0, self.place))
        return target

    def copy(self, source: Register) -> Register:
        """Return a new register with the value that this one has now."""
        target = self.register()
        self.add("move", source, target=target)
        return target

    def move(self, source: Register, target: Register) -> None:
        self.add("move", source, target=target)

    def label(self) -> Label:
        self._labels += 1
        return self._labels

    def put(self, label: Label) -> None:
        """Have a label stand for the next instruction."""
        self.add("label", to=label)

    @contextmanager
    def block(self) -> Iterator[Label]:
        """Give a label for the end of what is added inside."""
        end = self.label()
        yield end
        self.put(end)

    def require(self, condition: Register) -> None:
        """Have the evaluator give up unless a register is true."""
        with self.block() as end:
            self.add("jump_if", condition, to=end)
            self.add("give_up")

    @contextmanager
    def or_left_to_python(self) -> Iterator[None]:
        """Turn a refusal of the code inside into an instruction that gives up."""
        start, bindings, place = len(self._code), dict(self._bindings), self.place
        try:
            yield
        except Refusal as refusal:
            del self._code[start:]
            self._bindings, self.place = bindings, refusal.place or place
            self.add("give_up", reason=str(refusal))

    def finish(self, *, functions: int = 1) -> Program:
        """Return the program, simplified and without its labels."""
        self.add("end")
        code: list[Instruction] = []
        places: dict[Label, int] = {0: 0}
        literals = {register: self._constants[-register - 1] for register in self._literals.values()}
        for instruction in simplified(self._code, literals):
            if instruction.name == "label":
                places[instruction.destination] = len(code)
            else:
                code.append(instruction)
        code = [instruction._replace(destination=places[instruction.destination]) for instruction in code]
        bindings = list(self._bindings.values())
        return Program(
            code, self._registers, self._constants, bindings, functions=functions, may_change=self.changes > 0
        )

    def _append(self, instruction: Instruction) -> None:
        self._added += 1
        if self._added > MOST_INSTRUCTIONS:
            raise Refusal("makes too long a program")
        self._code.append(instruction)
