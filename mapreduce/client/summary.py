"""Writes the summary that is printed when a job has succeeded."""

from collections import Counter
from typing import Any

from framework.errors import printable
from framework.plan import CALLS, RETRIES, Calls
from framework.views import Holdup
from mapreduce.client.result import Result, first_pairs
from mapreduce.client.resuming import why_not_reused
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.sizes import count_of, format_size
from mapreduce.tasks.calling.compiling import COMPILED, FELL_BACK

SHOWN_NOTES = 20
SHOWN_FUNCTIONS = 8

Row = tuple[str, str]  # a heading, and its text


def summarise(results: list[Result], descriptor: JobDescriptor, holdup: Holdup | None) -> str:
    """Return the text that is printed when a job has succeeded.

    There is a result for each output. They differ only in what they say of that output.
    """
    result = results[0]
    rows = _input(result, descriptor) + why_not_reused(result._reruns)
    rows += _functions(result._calls)
    rows += _limited_calls(result.stats)
    rows += [(printable(name), f"{value:,}") for name, value in sorted(result.counters.items())]
    for number, each in enumerate(results[: len(descriptor.outputs)]):
        rows += _output(each, number, descriptor)
    rows += _profile(result.profile)
    width = max((len(name) for name, _ in rows), default=0)
    lines = [f"Job {result.id} succeeded in {result.stats['seconds']:.2f} s"]
    lines += [f"  {name:{width}}  {value}" for name, value in rows]
    if holdup:
        lines += [str(holdup), holdup.remedy]
    others = (note for other in results[1:] for note in other.notes if note not in result.notes)
    notes = [*others, *result.notes]
    lines += map(printable, notes[:SHOWN_NOTES])
    if len(notes) > SHOWN_NOTES:
        lines.append(f"... and {len(notes) - SHOWN_NOTES:,} more, in result.notes")
    return "\n".join(lines)


def _input(result: Result, descriptor: JobDescriptor) -> list[Row]:
    """Return the row on what the job read, skipped and reused, if there is anything to say."""
    stats = result.stats
    read = []
    if "records_read" in stats:
        read.append(count_of(stats["records_read"], "record"))
    if descriptor.files and not descriptor.trial:
        reads = f"{descriptor.file_reads:,} reads of " if descriptor.file_reads > descriptor.files else ""
        read.append(f"{format_size(stats['input_bytes'])} in {reads}{count_of(descriptor.files, 'file')}")
    if descriptor.skipped_files:
        read.append(f"skipped {count_of(descriptor.skipped_files, 'hidden or marker file')}")
    if stats["skipped_records"]:
        bad = count_of(stats["skipped_records"], "bad record")
        doubt = " and perhaps others that the mapper held" if stats["skips_in_doubt"] else ""
        read.append(f"skipped {bad}{doubt}")
    if "tasks_reused" in stats:
        read.append(f"{count_of(stats['tasks_reused'], 'task')} reused from the cache")
    if "records_replayed" in stats:
        read.append(f"{count_of(stats['records_replayed'], 'record')} of unfinished tasks not mapped again")
    return [("input", ", ".join(read))] if read else []


def calls_of(calls: int, retries: int) -> str:
    """Say how many calls have been begun, and how many of those were retries."""
    if not retries:
        return count_of(calls, "call")
    return f"{count_of(calls, 'call')} ({retries:,} {'retry' if retries == 1 else 'retries'})"


def _limited_calls(stats: dict[str, Any]) -> list[Row]:
    """Return the row on the calls of steps that have `in_flight`, `memo` or the like, if there are any."""
    if CALLS not in stats:
        return []
    recalled = f"; {count_of(stats['recalled'], 'result')} from the memo" if "recalled" in stats else ""
    return [("made", calls_of(stats[CALLS], stats[RETRIES]) + recalled)]


def _functions(calls: tuple[tuple[Calls, int], ...]) -> list[Row]:
    """Return the rows that say which of the user's functions were compiled, and why any was not."""
    rows = []
    for way, records in calls:
        if way.how == COMPILED:
            fallbacks = Counter(
                {each.reason: n for each, n in calls if each == Calls(way.function, FELL_BACK, each.reason)}
            )
            text = f"{way.function}, for {count_of(records, 'record')}"
            if fallbacks:
                text += f"; {fallbacks.total():,} fell back"
                if place := fallbacks.most_common(1)[0][0]:  # A place in our own code has no name.
                    text += f", most at {place}" if len(fallbacks) > 1 else f", at {place}"
            rows.append((way.how, printable(text)))
        elif way.how != FELL_BACK:
            rows.append((way.how, printable(f"{way.function}, since {way.reason}")))
    return rows


def _output(result: Result, number: int, descriptor: JobDescriptor) -> list[Row]:
    """Return the rows for the output with this number. A trial also shows its first pairs."""
    output, records = descriptor.outputs[number], count_of(result.stats["records_written"], "record")
    if descriptor.trial:
        folder = descriptor.trial.folders[number]
        where = f"for {folder}" if folder else "in the result"
        pairs = first_pairs(result)
        width = min(30, max((len(key) for key, _ in pairs), default=0))
        rows = [("", f"{key:{width}}  {value}") for key, value in pairs]
        more = [("", "...")] if len(rows) < result.stats["records_written"] else []
        return [("output", f"{records} {where}"), *rows, *more]
    if number in descriptor.in_memory:
        return [("output", f"{records} in the result")]
    parts = f"{count_of(len(result.files), 'part')}, {format_size(result.stats['output_bytes'])}"
    # The permit lists the jobs whose output was in the folder when this one was submitted.
    if output.permit.jobs:
        parts += ", replacing an earlier output"
    elif result.stats["partitions_replaced"] or result.stats["partitions_kept"]:
        replaced = count_of(result.stats["partitions_replaced"], "partition")
        parts += f", replacing {replaced} and keeping {result.stats['partitions_kept']:,}"
    return [("output", f"{records} in {output.name} ({parts})")]


def _profile(profile: dict[str, float]) -> list[Row]:
    """Return the rows for the functions that took longest, if the job was profiled."""
    total_s = sum(profile.values())
    rows = [
        ("", f"{seconds:7.2f} s {seconds / total_s:4.0%}  {function}")
        for function, seconds in Counter(profile).most_common(SHOWN_FUNCTIONS)
        if seconds > total_s / 200
    ]
    return [("profile", f"{total_s:.2f} s in your code, over all tasks"), *rows] if profile else []
