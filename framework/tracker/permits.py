"""Deals a step's permits out among its running attempts, so that a limit holds for the whole job.

A **permit** is one equal share of whatever the step limits. The framework does not know what that is.

- The permits that attempts hold never add up to more than the step has. One that is taken from an attempt is
  dealt again only once that has reported that it no longer holds it.
- An attempt is told of one change at a time, so each report is known to be from before or after it.
- All is derived from the attempts' latest reports, which a new master gets from the workers.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from framework.protocol.orders import Allow
from framework.tracker.events import Tell
from framework.tracker.job import TrackedJob
from framework.tracker.tasksets import Running


def deal_permits(job: TrackedJob, now: float) -> Iterator[Tell]:
    """Yield the orders that bring each attempt nearer to its share."""
    by_step = defaultdict[tuple[str, int], list[Running]](list)
    for running in job.running.values():
        demand = job.demand_of(running.attempt.stage)
        if demand and demand.permits:
            by_step[demand.step, demand.permits].append(running)
    for (step, permits), attempts in by_step.items():
        # A pause outlasts the attempt that has asked for it.
        until = max(job.paused_until.get(step, now), *(now + _new_pause_s(running) for running in attempts))
        job.paused_until[step] = until
        yield from _deal(permits, attempts, is_paused=now < until)


def _new_pause_s(running: Running) -> float:
    """Return the pause that an attempt has asked for since the last call, or 0."""
    before_s, running.heeded_pause_s = running.heeded_pause_s, running.holding.use.pause_s
    return 0 if running.heeded_pause_s == before_s else running.heeded_pause_s


def _deal(permits: int, attempts: list[Running], *, is_paused: bool) -> Iterator[Tell]:
    free = permits - sum(map(_taken, attempts))
    wants = [running.holding.use.wanted for running in attempts]
    for running, share in zip(attempts, fair_shares(0 if is_paused else permits, wants), strict=True):
        taken = _taken(running)
        allowed = min(share, taken + max(free, 0))
        is_told = running.holding.allowed == running.allowed
        if is_told and allowed != running.allowed:
            free -= max(0, allowed - taken)
            running.allowed = allowed
            yield Tell(running.worker, Allow(running.attempt.job, running.attempt.id, allowed))


def _taken(running: Running) -> int:
    """Return the most permits that an attempt may be using."""
    return max(running.allowed, running.holding.allowed, running.holding.use.held)


def fair_shares(permits: int, wants: Sequence[int]) -> list[int]:
    """Divide permits evenly, but give none more than it wants while another has less than that.

    What is then left goes evenly to all that want any.
    """
    shares = [0] * len(wants)
    wanting = sorted((place for place, want in enumerate(wants) if want), key=wants.__getitem__)

    def share_out(caps: Sequence[int]) -> None:
        left = permits - sum(shares)
        for served, place in enumerate(wanting):
            more = min(caps[place], left // (len(wanting) - served))
            shares[place] += more
            left -= more

    share_out(wants)
    share_out([permits] * len(wants))
    return shares
