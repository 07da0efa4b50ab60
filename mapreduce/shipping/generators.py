"""Random generators. Plain copies of one would give every task the same numbers.

`setup()` finds each generator as it was at submission. All other code draws from a stream that is seeded
from that state and the task's name, so it differs between tasks and is the same when a task is run again.
"""

import gc
import pickle
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

from xxhash import xxh3_128_intdigest

# The generators behind each library's plain functions.
GLOBALS = {"random": "_inst", "numpy.random": "mtrand._rand", "torch": "default_generator"}


class _Kind(NamedTuple):
    get_state: Callable[[Any], Any]
    set_state: Callable[[Any, Any], Any]
    draw: Callable[[Any], object]
    seed: Callable[[Any, int], Any]


def _seed_bits(bits: Any, seed: int) -> None:
    bits.__setstate__(type(bits)(seed).__getstate__())  # with the seed sequence, which `spawn` uses


def _numpy(bits: Callable[[Any], Any]) -> _Kind:
    return _Kind(
        lambda rng: pickle.dumps(bits(rng).__getstate__()),  # a copy, since `spawn` changes it
        lambda rng, state: bits(rng).__setstate__(pickle.loads(state)),
        lambda rng: bits(rng).random_raw(4).tolist(),
        lambda rng, seed: _seed_bits(bits(rng), seed),
    )


_KINDS = {
    "random.Random": _Kind(
        lambda rng: rng.getstate(),
        lambda rng, state: rng.setstate(state),
        lambda rng: (rng.random(), rng.random(), rng.random()),
        lambda rng, seed: rng.seed(seed),
    ),
    "numpy.random.BitGenerator": _numpy(lambda bits: bits),
    "numpy.random.Generator": _numpy(attrgetter("bit_generator")),
    "numpy.random.RandomState": _Kind(  # whose state also has a normal deviate that it has drawn ahead
        lambda rng: rng.get_state(legacy=False),
        lambda rng, state: rng.set_state(state),
        lambda rng: rng.bytes(32),
        lambda rng, seed: rng.set_state(type(rng._bit_generator)(seed).state),
    ),
    "torch.Generator": _Kind(
        lambda rng: rng.get_state(),
        lambda rng, state: rng.set_state(state),
        lambda rng: rng.get_state().tolist(),
        lambda rng, seed: rng.manual_seed(seed >> 65),
    ),
}


def _kind_of(cls: type) -> _Kind | None:
    for path, kind in _KINDS.items():
        module, _, name = path.rpartition(".")
        if (base := getattr(sys.modules.get(module), name, None)) and issubclass(cls, base):
            return None if _is_systems(cls) else kind
    return None


def _is_systems(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("random"), "SystemRandom", ()))


def _reseed(rng: Any, salt: object) -> None:
    kind = _kind_of(type(rng))
    assert kind
    kind.seed(rng, xxh3_128_intdigest(ascii((kind.draw(rng), salt)).encode()))


def _state(rng: Any) -> Any:
    return (kind := _kind_of(type(rng))) and kind.get_state(rng)


def _set_state(rng: Any, state: Any) -> None:
    if kind := _kind_of(type(rng)):
        kind.set_state(rng, state)


def global_generator(module: str) -> Any:
    return attrgetter(GLOBALS[module])(import_module(module))


def global_state(module: str) -> Any:
    """None if the program has not imported the module."""
    return _state(global_generator(module)) if module in sys.modules else None


def reduce(obj: Any) -> Any:
    """For a pickler's `reducer_override`. All pickles of one generator give one object in a task."""
    if _is_systems(type(obj)):
        return type(obj), ()
    if not _kind_of(type(obj)):
        return NotImplemented
    if module := module_owning(obj):  # as in `from random import random`
        return global_generator, (module,)
    return _arrive, (id(obj), *obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL)[:3])


def is_generator(obj: object) -> bool:
    return _kind_of(type(obj)) is not None


def module_owning(obj: object) -> str | None:
    """Return the library whose global generator this is, if it is one."""
    return next((name for name in GLOBALS if name in sys.modules and obj is global_generator(name)), None)


def advance(generators: Iterable[Any]) -> None:
    """In the program, as a loop would have. Or its next job would draw the same numbers as this one."""
    for rng in {id(rng): rng for rng in generators if _kind_of(type(rng))}.values():
        _reseed(rng, "the program")


class Repeats:
    """For input that is pickled in frames. A generator that an earlier frame held gets a new stream."""

    def __init__(self) -> None:
        self._first: dict[int, tuple[Any, int]] = {}  # each generator, and the frame that it was first met in
        self._repeated: dict[int, Any] = {}

    def reduce(self, obj: Any, frame: int) -> Any:
        if not _kind_of(type(obj)) or self._first.setdefault(id(obj), (obj, frame))[1] == frame:
            return NotImplemented
        self._repeated[id(obj)] = obj
        _reseed(fresh := pickle.loads(pickle.dumps(obj)), frame)
        return pickle.loads, (pickle.dumps(fresh),)

    def finish(self) -> None:
        advance(self._repeated.values())


def _arrive(key: int, make: Callable[..., Any], arguments: tuple[Any, ...], state: Any = None) -> Any:
    streams = STREAMS.get()
    if key not in streams.held:
        rng = make(*arguments)
        if state is not None:
            rng.__setstate__(state)
        streams.add(key, rng)
    return streams.held[key].rng


def adopt_global(state: Any, seed: int, module: ModuleType) -> None:
    """The seed serves if the program has no state for it."""
    if module.__name__ not in STREAMS.get().held:
        rng = attrgetter(GLOBALS[module.__name__])(module)
        kind = _kind_of(type(rng))
        assert kind
        kind.seed(rng, seed) if state is None else kind.set_state(rng, state)
        STREAMS.get().add(module.__name__, rng)


class _Held(NamedTuple):
    rng: Any
    submitted: Any  # its state
    salt: str  # It gives a generator that an import made another stream than the program's copy.


class Streams:
    """The generators of a task process."""

    def __init__(self) -> None:
        self.held: dict[Hashable, _Held] = {}
        self._task: object = None
        self._setups = 0
        self._rewound = False
        self._left: dict[str, bytes] = {}  # the global generators, as this class last left them
        self._drew: set[str] = set()
        self._drew_aside: set[str] = set()
        self._watching = False

    def add(self, key: Hashable, rng: Any, salt: str = "") -> None:
        self.held[key] = _Held(rng, _state(rng), salt)
        if not self._rewound:
            self._branch([self.held[key]])

    def begin(self, task: object, *, watching: bool = False) -> None:
        """`task` is a name whose repr is the same for each attempt."""
        self._task, self._setups, self._watching = task, 0, watching
        self._rewind(self.held.values())
        self._branch(self.held.values())
        self._drew = set()

    def globals_drawn_from(self) -> list[str]:
        """Return the libraries from whose generators a watched task has drawn, by itself or through another.

        What is drawn while an object is set up counts too, since later tasks of the process use it.
        """
        now = _global_states()
        self._drew.update(module for module, state in now.items() if self._left.get(module) != state)
        return sorted(self._drew | self._drew_aside)

    def has_own_generators(self) -> bool:
        """Return whether the user's code holds any generator besides the libraries' global ones."""
        return not self.held.keys() <= GLOBALS.keys()

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Rewinds the generators for `setup()`. The task's streams derive from the state that it leaves."""
        self._rewind(self.held.values())
        self._rewound = True
        try:
            yield
        finally:
            self._rewound = False
        self._setups += 1
        self._branch(self.held.values())

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For setting up at a moment that may differ between attempts. The streams then go on as before."""
        states = {key: _state(held.rng) for key, held in self.held.items()}
        self._rewind(self.held.values())
        was_rewound, self._rewound = self._rewound, True
        drew, self._drew = self._drew, set()
        try:
            yield
        finally:
            self._rewound = was_rewound
            new = [held for key, held in self.held.items() if key not in states]
            self._rewind(new)
            self._branch(() if was_rewound else new)
            with self._changing():
                for key, state in states.items():
                    _set_state(self.held[key].rng, state)
            self._drew_aside |= self._drew
            self._drew = drew

    @contextmanager
    def importing(self) -> Iterator[None]:
        """What the import of one of the user's modules makes is the same in every process, too."""
        with self.aside():
            before = _all_generators()
            yield
            known = {*before, *(id(held.rng) for held in self.held.values())}
            for key, rng in _all_generators().items():
                if key not in known:
                    self.add(("imported", key), rng, "imported")

    def _rewind(self, some: Iterable[_Held]) -> None:
        with self._changing():
            for held in some:
                _set_state(held.rng, held.submitted)

    def _branch(self, some: Iterable[_Held]) -> None:
        with self._changing():
            for held in some:
                _reseed(held.rng, (self._task, self._setups, held.salt))

    @contextmanager
    def _changing(self) -> Iterator[None]:
        if self._watching:
            now = _global_states()
            self._drew.update(module for module, state in self._left.items() if now.get(module) != state)
        yield
        self._left = _global_states() if self._watching else {}


def _global_states() -> dict[str, bytes]:
    states = {module: global_state(module) for module in GLOBALS.keys() & sys.modules.keys()}
    return {
        module: pickle.dumps(state.tolist() if module == "torch" else state)
        for module, state in states.items()
    }


def _all_generators() -> dict[int, Any]:
    """Wherever they are held. A bit generator is left to the generator that has it."""
    objects = gc.get_objects() if GLOBALS.keys() & sys.modules.keys() else []
    bits = _KINDS["numpy.random.BitGenerator"]
    classes = {cls for cls in set(map(type, objects)) if _kind_of(cls) not in (None, bits)}
    return {id(obj): obj for obj in objects if type(obj) in classes}


# The default serves every thread of a task process. An inline task sets its own.
STREAMS = ContextVar("streams", default=Streams())  # noqa: B039
