"""Reads a pickle without importing or calling anything that it names."""

import io
import pickle
from typing import Any, ClassVar, NamedTuple


class Global(NamedTuple):
    """A class or function that the pickle names."""

    module: str
    name: str


class Made:
    """What a call would have returned, with all that the pickle then does to it."""

    __slots__ = ("arguments", "items", "maker", "states")

    def __init__(self, maker: "Global | Made", arguments: tuple[Any, ...]) -> None:
        self.maker, self.arguments = maker, arguments
        self.states: list[Any] = []
        self.items: list[Any] = []

    def __setstate__(self, state: Any) -> None:
        self.states.append(state)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items.append((key, value))

    def append(self, item: Any) -> None:
        self.items.append(item)


class Reader(pickle._Unpickler):
    """The unpickler that is written in Python, since only its operations can be replaced."""

    stack: list[Any]

    def __init__(self, pickled: bytes) -> None:
        super().__init__(io.BytesIO(pickled))

    def find_class(self, module: str, name: str) -> Global:
        return Global(module, name)

    def get_extension(self, code: int) -> None:
        self.stack.append(Global("copyreg", str(code)))

    def _call(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = Made(self.stack[-1], arguments)

    def _call_with_keywords(self) -> None:
        keywords = self.stack.pop()
        self.stack[-1] = (*self.stack[-1], keywords)
        self._call()

    def _pop(self) -> None:
        """A pickle drops the result of `set_state(target, state)`, which is how functions are filled in."""
        match self.stack[-1:]:
            case [Made(maker=setter, arguments=(Made() as target, state))]:
                target.states.append((setter, state))
        pickle._Unpickler.dispatch[pickle.POP[0]](self)  # type: ignore[arg-type]

    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {
        pickle.REDUCE[0]: _call,
        pickle.NEWOBJ[0]: _call,
        pickle.NEWOBJ_EX[0]: _call_with_keywords,
        pickle.POP[0]: _pop,
    }
