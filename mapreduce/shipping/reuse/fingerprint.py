"""All that a stage's result depends on in the job's code, as digests that are the same in every run.

The client digests the job's objects. The user's modules are kept as source, and only a run that asks for
reuse works out which of their statements each stage can reach.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from xxhash import xxh3_128_digest

from mapreduce.analysis.mentions import Mentions
from mapreduce.shipping.generators import GLOBALS
from mapreduce.shipping.settings.system import READS_ARGUMENTS

MOST_PATHS = 2000  # that are looked for in one large container
Found = dict[str, dict[tuple[int, str], bytes]]  # by module, the digest of each statement or variable


class Facet(NamedTuple):
    """One thing that can change."""

    what: str  # as the summary calls it
    module: str = ""  # It is a setting, which matters only to a task that has imported this.

    @property
    def is_generator_state(self) -> bool:
        return self.module in GLOBALS and self.what.endswith(f"state of {self.module}")


class Digest(NamedTuple):
    """Of one object, with all that it holds."""

    value: bytes
    mentions: Mentions  # what its code and data name. The user's modules count through these.
    side_files: dict[str, bytes]  # Each has a digest of its own, so that a change can be named.


class Scope(NamedTuple):
    """What a job's tasks need to know of its code, in order to watch what that reads."""

    code_files: frozenset[str] = frozenset()  # which are compared as code
    strings: tuple[str, ...] = ()  # all that its code and its data hold
    may_read_unseen: bool = False  # It uses compiled code, which may open files that those strings name.
    inputs: frozenset[str] = frozenset()  # the job's input files, as far as they lie where it runs


class Fingerprint(NamedTuple):
    digests: dict[Facet, bytes]
    mentions: Mentions  # of the code and data that the stage can come to by their names


@dataclass(frozen=True)
class JobCode:
    """What is kept of a job's code, for later runs to compare theirs with."""

    bodies: list[Digest]
    item_classes: Digest
    definitions: dict[str, tuple[Digest, bool]]  # the main program's, each with whether it may be in a pickle
    settings: dict[Facet, Digest]
    sources: dict[str, str]  # of the user's modules
    variables: dict[str, dict[str, Digest]]  # of those modules, by the global that is or holds each

    def fingerprint(self, body: int, earlier: Iterable[int]) -> Fingerprint:
        """`earlier` are the bodies that made its input, whose objects bring the code of their classes."""
        own, before = [self.bodies[body], self.item_classes], [self.bodies[index] for index in earlier]
        mentions, facets = Mentions(), dict[Facet, bytes]()
        for digest in (*own, *before):
            mentions.add(digest.mentions)
            facets |= {Facet(f"the side file {name}"): value for name, value in digest.side_files.items()}
        facets[Facet("its code or options")] = b"".join(digest.value for digest in own)
        facets[Facet("an earlier step")] = b"".join(digest.value for digest in before)
        found: Found = {name: {} for name in (*self.sources, "__main__")}
        self._reach(mentions, found, with_effects=False)
        by_name = deepcopy(mentions)
        for digest in self.settings.values():
            mentions.add(digest.mentions)
        self._reach(mentions, found, with_effects=True)
        for name in filter(found.get, found):
            parts = (part for _, part in sorted(found[name].items()))
            facets[Facet(f"the module {name}")] = xxh3_128_digest(b"".join(parts))
        facets |= {facet: digest.value for facet, digest in self.settings.items()}
        if mentions.words.isdisjoint(READS_ARGUMENTS):
            facets.pop(Facet("the program's arguments", "sys"), None)
        return Fingerprint(facets, by_name)

    def _reach(self, mentions: Mentions, found: Found, *, with_effects: bool) -> None:
        """Find what counts in each module. That mentions more, so this goes on until nothing is added."""
        while additions := list(self._newly_reached(mentions, found, with_effects)):
            for module, place, value, more in additions:
                found[module][place] = value
                mentions.add(more)

    def _newly_reached(
        self, mentions: Mentions, found: Found, with_effects: bool
    ) -> Iterable[tuple[str, tuple[int, str], bytes, Mentions]]:
        from mapreduce.analysis.statements import statements  # Only a run that asks for reuse pays for it.

        for module, source in self.sources.items():
            for number, statement in enumerate(statements(source)):
                if (number, "") in found[module]:
                    continue
                if (with_effects and statement.has_effects) or statement.may_be_used(module, mentions):
                    text = statement.text.encode(errors="backslashreplace")
                    yield module, (number, ""), text, statement.mentions
            for name, digest in self.variables[module].items():
                if (-1, name) not in found[module] and mentions.may_reach(module, name):
                    yield module, (-1, name), digest.value, digest.mentions
        for name, (digest, may_be_data) in self.definitions.items():
            is_reached = mentions.finds_any or (may_be_data and mentions.unpickles)
            if is_reached and (-1, name) not in found["__main__"]:
                yield "__main__", (-1, name), digest.value, digest.mentions
