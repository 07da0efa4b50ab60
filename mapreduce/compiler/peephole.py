"""Takes needless instructions out of a program whose destinations are still labels."""

from collections import Counter
from collections.abc import Mapping

from mapreduce.compiler.originals import reading_originals
from mapreduce.compiler.program import KEY, VALUE, Instruction, Register

_JUMPS = ("jump", "jump_if", "jump_unless", "next", "step")


def simplified(code: list[Instruction], literals: Mapping[Register, object]) -> list[Instruction]:
    """Return a program that does the same with fewer instructions. `literals` are its fixed constants."""
    code = _without_needless_checks(code)
    code = _without_idle_jumps(code)
    code = _without_idle_labels(code)
    code = _merged(code)
    code = reading_originals(code, literals)
    code = _without_unread_results(code)
    return _merged(code)  # What has been left out has made new neighbours.


def _without_unread_results(code: list[Instruction]) -> list[Instruction]:
    """Leave out each copy, tuple and dict that nothing reads."""
    reads = Counter(register for each in code for register in each.operands)
    kept = []
    for instruction in reversed(code):
        if instruction.name in ("move", "tuple_of", "dict_of") and not reads[instruction.target]:
            reads.subtract(instruction.operands)
        else:
            kept.append(instruction)
    return kept[::-1]


def _without_idle_labels(code: list[Instruction]) -> list[Instruction]:
    used = {each.destination for each in code if each.name in _JUMPS}
    return [each for each in code if each.name != "label" or each.destination in used]


def _merged(code: list[Instruction]) -> list[Instruction]:
    """Make one instruction of two, where only the second uses the result of the first."""
    mentions = Counter(register for each in code for register in (each.target, *each.operands))
    kept: list[Instruction] = []
    for instruction in code:
        is_only_use = kept and instruction.operands == (kept[-1].target,) and mentions[kept[-1].target] == 2
        if is_only_use and (both := _as_one(kept[-1], instruction)):
            kept[-1] = both
        else:
            kept.append(instruction)
    return kept


def _as_one(first: Instruction, second: Instruction) -> Instruction | None:
    if second.name == "move" and first.name != "clear":  # A `clear` has a target, but no result.
        return first._replace(target=second.target)
    if first.name == ".split" and second.name in ("sequence", "iterable", "records_in"):  # It is a list.
        return first._replace(target=second.target)
    if (first.name, len(first.operands), second.name) == (".split", 1, "len") and not second.keywords:
        return first._replace(name="count_words", target=second.target, definition=None)
    return None


def _without_idle_jumps(code: list[Instruction]) -> list[Instruction]:
    """Leave out each jump to the very next instruction."""
    kept: list[Instruction] = []
    labels_ahead: set[int] = set()
    for instruction in reversed(code):
        if instruction.name == "label":
            labels_ahead.add(instruction.destination)
        elif instruction.name == "jump" and instruction.destination in labels_ahead:
            continue
        else:
            labels_ahead = set()
        kept.append(instruction)
    return kept[::-1]


def _without_needless_checks(code: list[Instruction]) -> list[Instruction]:
    """Leave out each `check` of a variable that is certainly set, and each `clear` that no check needs.

    One pass is enough, since going round a loop can only set more of the variables that its start can read.
    """
    are_set: set[Register] | None = {KEY, VALUE}  # None while the code cannot be reached
    at_label: dict[int, set[Register]] = {}  # what is set at every jump to each label so far
    kept, checked = [], set()
    for instruction in code:
        name, label = instruction.name, instruction.destination
        if name == "label" and label in at_label:
            are_set = at_label[label] if are_set is None else are_set & at_label[label]
        if name == "check":
            (variable,) = instruction.operands
            if are_set is None or variable in are_set:
                continue
            checked.add(variable)
        kept.append(instruction)
        if are_set is None:
            continue
        if name in _JUMPS:
            at_label[label] = are_set & at_label.get(label, are_set)
        are_set = _set_after(instruction, are_set)
    return [each for each in kept if each.name != "clear" or each.target in checked]


def _set_after(instruction: Instruction, are_set: set[Register]) -> set[Register] | None:
    """Return the registers that are certainly set after an instruction, or None if it does not go on."""
    match instruction.name:
        case "jump" | "end" | "give_up":
            return None
        case "clear":
            return are_set - {instruction.target}
        case "check" | "unpack":
            return are_set | set(instruction.operands)
    return are_set | {instruction.target}
