"""Everyday jobs in plain Python, which show what compiling does for code that nobody tuned.

Each subpackage is a set of jobs. Each of its modules lists in `JOBS` functions of the form
`name(data: Path, output: Path) -> MapReduce`, where `data` is the folder that `inputs.py` describes.
"""
