"""Tells the user which extra a format needs, as soon as the format is named."""

from importlib.util import find_spec


def require(extra: str, *packages: str, by: str) -> None:
    """Raise ImportError unless these packages, which come with an extra, are installed."""
    for package in packages:
        if not find_spec(package):
            raise ImportError(f"{by} needs {package}. Install mapreduce with its `{extra}` extra.")
