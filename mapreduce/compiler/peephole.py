"""Takes needless instructions out of a program whose destinations are still labels."""

from collections import Counter

from mapreduce.compiler.program import KEY, VALUE, Instruction, Register

_JUMPS = ("jump", "jump_if", "jump_unless", "next", "step")
_WRITTEN = {"next": slice(1, 2), "step": slice(1), "unpack": slice(1, None)}  # the operands that each changes


def simplified(code: list[Instruction]) -> list[Instruction]:
    """Return a program that does the same with fewer instructions."""
    code = _without_idle_labels(_without_idle_jumps(_without_needless_checks(code)))
    return _merged(_without_unread_moves(_reading_originals(_merged(code))))


def _reading_originals(code: list[Instruction]) -> list[Instruction]:
    """Have instructions read a register in place of a copy of it, up to the next label."""
    originals: dict[Register, Register] = {}
    changed: list[Instruction] = []
    for instruction in code:
        if instruction.name == "label":
            originals.clear()
        places = range(len(instruction.operands))[_WRITTEN.get(instruction.name, slice(0))]
        written = {instruction.target, *(instruction.operands[place] for place in places)}
        if originals:
            operands = tuple(
                each if place in places else originals.get(each, each)
                for place, each in enumerate(instruction.operands)
            )
            instruction = instruction._replace(operands=operands)
            originals = {
                copy: source for copy, source in originals.items() if written.isdisjoint((copy, source))
            }
        if instruction.name == "move" and instruction.operands != (instruction.target,):
            (originals[instruction.target],) = instruction.operands
        changed.append(instruction)
    return changed


def _without_unread_moves(code: list[Instruction]) -> list[Instruction]:
    read = {register for each in code for register in each.operands}
    return [each for each in code if each.name != "move" or each.target in read]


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
    if second.name == "move" and first.name != "clear":
        return first._replace(target=second.target)
    if first.name == ".split" and second.name in ("sequence", "iterable"):  # It is a list already.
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
