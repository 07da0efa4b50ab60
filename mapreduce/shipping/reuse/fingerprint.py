"""Works out all that a stage's result depends on in the job's code, as digests that two runs can compare.

The client digests the job's objects. The user's modules stay as source, and only a run that asks for
reuse works out which of their statements each stage can reach.

A facet is one thing that a result depends on, such as a module or a setting, and a stage's fingerprint has a
digest for each. Mentions are the names and strings in some code and data. A statement or a variable counts if
the stage's mentions lead to it.
"""

from collections.abc import Iterable
from copy import deepcopy
from typing import NamedTuple

from xxhash import xxh3_128_digest

from mapreduce.analysis.mentions import Mentions
from mapreduce.frozen import frozen
from mapreduce.shipping.generators import GLOBALS
from mapreduce.shipping.settings.system import READS_ARGUMENTS

MOST_PATHS = 2000  # No more strings that may be paths are taken from one large container.


class _Place(NamedTuple):
    """Names one statement of a module by its number, or else one variable by its name."""

    statement: int = -1
    variable: str = ""


_Found = dict[str, dict[_Place, bytes]]  # by module, what stands for each statement or variable that counts


class _Reached(NamedTuple):
    """Holds a statement or a variable that has turned out to count."""

    module: str
    place: _Place
    value: bytes
    mentions: Mentions


class Facet(NamedTuple):
    """Names one thing that a stage's result depends on, and that can change between runs."""

    what: str  # as the summary calls it
    module: str = ""  # If it is a setting, it matters only to a task that has imported this module.

    @property
    def is_generator_state(self) -> bool:
        """Whether it is the state of a library's global random generator."""
        return self.module in GLOBALS and self.what.endswith(f"state of {self.module}")


class Digest(NamedTuple):
    """Holds the digest of one object with all that is in it, and what that object refers to."""

    value: bytes
    mentions: Mentions  # what its code and data name. The user's modules count through these.
    side_files: dict[str, bytes]  # Each has a digest of its own, so that a change can be named.


class Definition(NamedTuple):
    """Holds the digest of one of the main program's classes or functions."""

    digest: Digest
    may_be_data: bool  # It is a class, whose objects may be in a pickle that the job loads.


class Scope(NamedTuple):
    """Holds what a job's tasks need to know of its code, in order to watch what that reads."""

    code_files: frozenset[str] = frozenset()  # These are compared as code, and so are not watched.
    strings: tuple[str, ...] = ()  # all the strings that the job's code and data hold
    may_read_unseen: bool = False  # The job uses compiled code, which may open files that `strings` name.
    inputs: frozenset[str] = frozenset()  # the job's input files that lie directly in the working folder


class Fingerprint(NamedTuple):
    """Holds a digest of each facet of one stage. Where two runs agree in all, their code is the same."""

    digests: dict[Facet, bytes]
    mentions: Mentions  # what is named by the code and data that the stage can reach by name


@frozen
class JobCode:
    """Holds the digests of a job's code, which are kept with its tasks for later runs to compare."""

    bodies: list[Digest]
    item_classes: Digest  # the classes of the objects in the job's input
    definitions: dict[str, Definition]  # the main program's, by name
    settings: dict[Facet, Digest]
    sources: dict[str, str]  # of the user's modules
    variables: dict[str, dict[str, Digest]]  # of those modules, by the global that is or holds each

    def fingerprint(self, body: int, earlier: Iterable[int]) -> Fingerprint:
        """Return the fingerprint of one body.

        `earlier` are the bodies that made its input, whose objects bring the code of their classes.
        """
        own = [self.bodies[body], self.item_classes]
        before = [self.bodies[index] for index in earlier]
        mentions = Mentions()
        facets: dict[Facet, bytes] = {}
        for digest in (*own, *before):
            mentions.add(digest.mentions)
            facets |= {Facet(f"the side file {name}"): value for name, value in digest.side_files.items()}
        facets[Facet("its code or options")] = b"".join(digest.value for digest in own)
        facets[Facet("an earlier step")] = b"".join(digest.value for digest in before)
        found: _Found = {name: {} for name in (*self.sources, "__main__")}
        # First comes what the stage reaches by name. The settings, and what imports do, then add more.
        self._reach(mentions, found, with_effects=False)
        by_name = deepcopy(mentions)
        for digest in self.settings.values():
            mentions.add(digest.mentions)
        self._reach(mentions, found, with_effects=True)
        for name, parts in found.items():
            if parts:
                in_order = (parts[place] for place in sorted(parts))
                facets[Facet(f"the module {name}")] = xxh3_128_digest(b"".join(in_order))
        facets |= {facet: digest.value for facet, digest in self.settings.items()}
        # The program's arguments count only for code that may read them.
        if mentions.words.isdisjoint(READS_ARGUMENTS):
            facets.pop(Facet("the program's arguments", "sys"), None)
        return Fingerprint(facets, by_name)

    def _reach(self, mentions: Mentions, found: _Found, *, with_effects: bool) -> None:
        """Add to `found` what counts in each module, and to `mentions` what that names, until neither grows.

        With `with_effects`, a statement that may do something at import counts, even if nothing names it.
        """
        while additions := list(self._newly_reached(mentions, found, with_effects)):
            for reached in additions:
                found[reached.module][reached.place] = reached.value
                mentions.add(reached.mentions)

    def _newly_reached(self, mentions: Mentions, found: _Found, with_effects: bool) -> Iterable[_Reached]:
        """Yield the statements, variables and definitions that the mentions lead to, and `found` lacks."""
        from mapreduce.analysis.statements import statements  # Only a run that asks for reuse pays for it.

        for module, source in self.sources.items():
            for number, statement in enumerate(statements(source)):
                place = _Place(statement=number)
                if place in found[module]:
                    continue
                if (with_effects and statement.has_effects) or statement.may_be_used(module, mentions):
                    text = statement.text.encode(errors="backslashreplace")
                    yield _Reached(module, place, text, statement.mentions)
            for name, digest in self.variables[module].items():
                place = _Place(variable=name)
                if place not in found[module] and mentions.may_reach(module, name):
                    yield _Reached(module, place, digest.value, digest.mentions)
        for name, (digest, may_be_data) in self.definitions.items():
            place = _Place(variable=name)
            # A body's digest covers the definitions that it names. These count if it can get them unnamed.
            is_reached = mentions.finds_any or (may_be_data and mentions.unpickles)
            if is_reached and place not in found["__main__"]:
                yield _Reached("__main__", place, digest.value, digest.mentions)
