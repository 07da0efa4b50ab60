from collections.abc import Callable, Iterable, Iterator
from typing import Any, final

@final
class JsonTrip:
    def __init__(
        self,
        dumps: Callable[[Any], str],
        loads: Callable[[str], Any],
        quick_loads: Callable[[str], Any],
        refused: Callable[[Exception, object], None],
        *,
        as_text: bool,
    ) -> None: ...
    def send(self, pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[str, Any]]: ...
    def receive(self, key: str, value: Any) -> tuple[Any, Any]: ...
    def receive_group(self, key: str, values: Iterable[Any]) -> tuple[Any, Iterator[Any]]: ...
    def value_of(self, text: str) -> Any: ...

@final
class JsonReducer:
    def __init__(
        self, incoming: JsonTrip, function: Callable[[Any, Any], Any], outgoing: JsonTrip
    ) -> None: ...
    def reduce(self, key: str, values: Iterable[Any]) -> Iterator[tuple[str, Any]] | None: ...
