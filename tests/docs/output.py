"""Compares the output that a page shows with what a command printed."""

import re

PROGRESS = re.compile(r"^\S.*: [\d,]+/[\d,]+ tasks.*\n", re.MULTILINE)
# These differ in each run, and a later command may name one.
NAMES = (
    r"\b(?=\d*[a-f])(?=[a-f]*\d)(?:[0-9a-f]{6}|[0-9a-f]{12}|[0-9a-f]{32})\b",  # a node, a job or a token
    r"(?<=laptop )\d+|(?<=host\d )\d+",  # a process, in `mapreduce status`
)
# What a page shows, and what may be printed in its place if that is more than the same pattern.
MEASURES = {
    r"\b\d+(?:\.\d+)? s\b(?: \d+%)?": None,
    r"\b\d+ cores?\b": None,
    r"\b20\d\d-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?": None,
    r"(?:127|10)\.0\.0\.\d:\d+": None,
    r"\b(?:laptop|host\d)\b": r"\S+",
}
VARYING = re.compile(rf"(?P<gap>^\.\.\.$\n?|\.\.\.)|(?P<name>{'|'.join(NAMES)})|{'|'.join(MEASURES)}", re.M)


def tidy(text):
    """Columns may have any width. Progress is left out, since a terminal shows it as bars."""
    return PROGRESS.sub("", "".join(re.sub(" +", " ", line.rstrip()) + "\n" for line in text.splitlines()))


def match(shown, printed):
    """Each id on the page with the one that was printed in its place, or None if the texts differ."""
    shown, pattern, names, position = tidy(shown), "", [], 0
    for found in VARYING.finditer(shown):
        pattern += re.escape(shown[position : found.start()])
        position = found.end()
        if found["gap"]:
            pattern += r"(?:.*\n)*?" if found["gap"].endswith("\n") else ".*?"
        elif found["name"]:
            names.append(found["name"])
            pattern += "([0-9a-f]+)"
        else:
            measure = next(measure for measure in MEASURES if re.fullmatch(measure, found[0]))
            pattern += MEASURES[measure] or measure
    whole = re.fullmatch(pattern + re.escape(shown[position:]), tidy(printed))
    return whole and dict(zip(names, whole.groups(), strict=True))
