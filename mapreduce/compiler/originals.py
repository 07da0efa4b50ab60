"""Has a program read a value where it first stood, and not from a copy, a tuple or a dict that it has made.

What is known holds only up to the next label, since other code may jump there.
"""

from collections.abc import Mapping

from mapreduce.compiler.program import Instruction, Register

_WRITTEN = {"next": range(1, 2), "step": range(1), "unpack": range(1, 1 << 16)}  # the operands that each sets
_LOOK_UPS = ("getitem", "field")


def reading_originals(code: list[Instruction], literals: Mapping[Register, object]) -> list[Instruction]:
    known = _Known(literals)
    changed = []
    for instruction in code:
        changed.append(known.with_originals(instruction))
        known.follow(changed[-1])
    return changed


class _Known:
    """Knows which registers are copies of others, and which hold containers of others."""

    def __init__(self, literals: Mapping[Register, object]) -> None:
        self._literals = literals
        self._originals: dict[Register, Register] = {}
        self._parts: dict[Register, dict[object, Register]] = {}  # of each container, by position or name

    def with_originals(self, instruction: Instruction) -> Instruction:
        written = _WRITTEN.get(instruction.name, ())
        operands = tuple(
            each if place in written else self._originals.get(each, each)
            for place, each in enumerate(instruction.operands)
        )
        if instruction.name in _LOOK_UPS and operands[0] in self._parts:
            index = self._literals.get(operands[1])
            if type(index) in (int, str) and index in (parts := self._parts[operands[0]]):
                return instruction._replace(name="move", operands=(parts[index],), definition=None)
        return instruction if operands == instruction.operands else instruction._replace(operands=operands)

    def follow(self, instruction: Instruction) -> None:
        """Take in what an instruction does."""
        name, target, operands = instruction.name, instruction.target, instruction.operands
        if name == "label":
            self._originals, self._parts = {}, {}
        places = _WRITTEN.get(name, ())
        self._forget({target, *(each for place, each in enumerate(operands) if place in places)})
        if name not in (*_LOOK_UPS, "move"):  # It may change a dict that it is given, or keep it for another.
            for operand in operands:
                self._parts.pop(operand, None)
        if target in operands:
            return
        if name == "move":
            (self._originals[target],) = operands
        elif name == "tuple_of":
            self._parts[target] = dict(enumerate(operands))
        elif name == "dict_of":
            names = (self._literals.get(each) for each in operands[::2])
            self._parts[target] = dict(zip(names, operands[1::2], strict=True))

    def _forget(self, written: set[Register]) -> None:
        self._originals = {
            copy: source for copy, source in self._originals.items() if written.isdisjoint((copy, source))
        }
        self._parts = {
            whole: parts
            for whole, parts in self._parts.items()
            if written.isdisjoint((whole, *parts.values()))
        }
