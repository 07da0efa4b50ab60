"""What a job's author can do about each cause of a holdup."""

from framework.plan import Cause

REMEDIES: dict[Cause, str] = {
    "hot key": (
        "Add a combiner, use a built-in reducer such as Sum(), or salt the key to spread it over tasks."
    ),
    "large file": "One task reads all of a file that cannot be split. Divide it into several files.",
    "large partition": "Set more partitions, or if a few keys have large values, salt those keys.",
    "slow": "Its input is no larger than usual, so its records or its machine are slow. Try profile=True.",
}
