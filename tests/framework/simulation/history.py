"""What must hold of the store's history, judged from what its clients were told."""

from functools import cache

from tests.framework.simulation.store import PATHS


def check_nothing_is_lost(history, names, on_disk):
    """`names` gives the blob at each path in the end. Content goes only by a command that met it there."""
    # With two members, one may refuse a command that the other has carried out and could not answer.
    effective = [command for command in history if command.kind != "read"]

    def accounted_for(blob, path, since, moves=()):
        if any(name.startswith(path) and named == blob for name, named in names.items()):
            assert blob in on_disk, f"{path} has lost its content, {blob}"
            return True
        for later in (command for command in effective if command.ended_at > since and command not in moves):
            if later.target == path and blob in later.replaced and later.blob != blob:
                return True
            if (later.source, later.blob) == (path, blob) and (
                later.kind == "remove" or accounted_for(blob, later.target, since, (*moves, later))
            ):
                return True
        return False

    for command in effective:
        if command.outcome == "done" and command.target:
            kept = accounted_for(command.blob, command.target, command.began_at)
            assert kept, f"an acknowledged write is gone: {command.blob} at {command.target}"


def check_linearizable(history):
    """There is one order of the commands, true to real time, in which each gives what its client saw."""
    commands = [command for command in history if command.outcome != "unknown" or command.kind != "read"]

    @cache
    def can_finish(left, state):
        if all(commands[index].outcome == "unknown" for index in left):
            return True
        first_end = min(commands[index].ended_at for index in left)
        return any(
            (after := _apply(commands[index], state)) is not None and can_finish(left - {index}, after)
            for index in sorted(left)
            if commands[index].began_at < first_end
        )

    assert can_finish(frozenset(range(len(commands))), (None,) * len(PATHS)), (
        "the history is not linearizable"
    )


def _apply(command, state):
    """The next state, or None if the command cannot have had its outcome in this one."""
    names = dict(zip(PATHS, state, strict=True))
    holds = command.source is None or names[command.source] == command.blob
    if command.outcome == "refused":  # a store is refused only if its upload has expired
        return state if command.kind == "store" or not holds else None
    if not holds:
        return None
    if command.kind != "read":
        names |= {command.source: None, command.target: command.blob}
    return tuple(names[path] for path in PATHS)
