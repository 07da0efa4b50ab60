from collections.abc import Callable, Iterable
from typing import Any

def listen_to_audit_events(
    events: Iterable[str], listener: Callable[[str, tuple[Any, ...]], None]
) -> None: ...
