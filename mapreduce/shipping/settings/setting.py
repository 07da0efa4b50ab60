"""Defines `Setting`, which carries any one piece of the program's state, such as its time zone, to tasks."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Setting(NamedTuple):
    """Holds one of the program's settings, as a function that makes it again in a task process."""

    module: str  # The setting is applied once this module is imported.
    apply: Callable[[Any], object]  # It is given that module, and may be called any number of times.
    what: str  # the words for it in an error
    # It holds code of the user's, which cannot be loaded while that code's module is half imported.
    holds_code: bool = False
    shapes_result: bool = True  # If so, a task is reused only while the setting is the same.
