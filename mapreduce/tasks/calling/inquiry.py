"""Works out, from the trails of an attempt's earlier processes, which records have killed or hung them.

The records whose calls were under way at a death are **suspects**. The next process is a **trial**: it calls
the function on the suspects alone, one by one, and its output is thrown away. A record is a **culprit** only
if it ends a process in which it was the first, so neither a leak nor a kill from outside can blame one. After
the trial the task runs again, and its culprits are bad records.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from framework.errors import TaskKilled
from framework.executor.trail import MARK
from framework.plan import Interruption

# The words of a trail. WHO tells the task's operators apart. Each **lane** is a call under way, as two words:
# the number of its first record, and how many it has.
WHO, KIND, DIGEST, LANES = range(MARK, MARK + 4)
# The kinds of mark. The last says that a trial has come to its end.
RUNNING, FIRST_ON_TRIAL, LATER_ON_TRIAL, CLEARED = range(4)

# With so many culprits there are probably more. One trial of all the rest then saves a run for each.
MANY_CULPRITS = 2
MOST_FRUITLESS_TRIALS = 3


@dataclass
class Trial:
    """The records of one operator that a process is to try."""

    who: int
    suspects: list[range]
    reason: str  # how the process ended that made them suspects
    start: int  # Those before this one have been tried.
    has_found_any: bool = False


class Inquiry:
    """Holds what is known so far. It raises TaskKilled once it is clear that no record is to blame."""

    def __init__(self, interruptions: Sequence[Interruption]) -> None:
        self.trial: Trial | None = None
        self.culprits: dict[tuple[int, int], str] = {}  # how each ended its process, by operator and digest
        self._numbers: set[tuple[int, int]] = set()  # of the culprits, each with its operator
        self._trials_in_vain = 0  # the trials that have begun since a culprit was last found
        for interruption in interruptions:
            self._take_in(interruption)

    def is_tried(self, number: int, *, may_try_all: bool) -> bool:
        """Return whether the present trial calls the record with this number."""
        assert self.trial
        if may_try_all and len(self.culprits) >= MANY_CULPRITS:
            return number >= self.trial.start
        return number >= self.trial.start and any(number in each for each in self.trial.suspects)

    def end_of_trial(self) -> float:
        """Return the number of the first record that the present trial certainly has no need of."""
        assert self.trial
        return math.inf if len(self.culprits) >= MANY_CULPRITS else self.trial.suspects[-1].stop

    def _take_in(self, interruption: Interruption) -> None:
        words, trial = interruption.trail, self.trial
        lanes = zip(words[LANES::2], words[LANES + 1 :: 2], strict=True)
        calls = [range(first, first + count) for first, count in sorted(lanes) if count]
        if trial and words[KIND] == CLEARED:
            if not trial.has_found_any:
                raise TaskKilled(trial.reason)
            self.trial = None
        elif not calls or self._trials_in_vain == MOST_FRUITLESS_TRIALS:
            raise TaskKilled(interruption.reason)
        elif not trial or words[KIND] == RUNNING:
            self.trial = Trial(words[WHO], calls, interruption.reason, start=calls[0].start)
            self._trials_in_vain += 1
        else:
            trial.start = calls[0].start
            if words[KIND] == FIRST_ON_TRIAL:
                self._convict(trial, words[DIGEST], interruption.reason)

    def _convict(self, trial: Trial, digest: int, reason: str) -> None:
        if (trial.who, trial.start) in self._numbers:  # An earlier step gives other records in each run.
            raise TaskKilled(reason)
        self._numbers.add((trial.who, trial.start))
        self.culprits[trial.who, digest] = reason
        trial.has_found_any, self._trials_in_vain = True, 0
