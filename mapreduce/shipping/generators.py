"""Gives each task its own random numbers, where plain copies of a generator would all draw the same.

`setup()` finds each generator as it was at submission. All other code draws from a stream that is seeded from
that state and the task's name, so it differs between tasks and is the same when a task is run again.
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

# Where each library has the global generator behind its plain functions, such as `random.random`.
GLOBALS = {"random": "_inst", "numpy.random": "mtrand._rand", "torch": "default_generator"}


class _Kind(NamedTuple):
    """Holds the functions by which one library's kind of generator is handled."""

    get_state: Callable[[Any], Any]
    set_state: Callable[[Any, Any], Any]
    draw: Callable[[Any], object]  # It returns numbers that depend on the generator's state.
    seed: Callable[[Any, int], Any]


def _seed_bits(bits: Any, seed: int) -> None:
    """Seed one of NumPy's bit generators in place."""
    bits.__setstate__(type(bits)(seed).__getstate__())  # This sets the seed sequence too, for `spawn`.


def _numpy(bits: Callable[[Any], Any]) -> _Kind:
    """Return the kind of a NumPy class, given the function that finds an object's bit generator."""
    return _Kind(
        # The state is copied, since `spawn` changes the seed sequence in it.
        get_state=lambda rng: pickle.dumps(bits(rng).__getstate__()),
        set_state=lambda rng, state: bits(rng).__setstate__(pickle.loads(state)),
        draw=lambda rng: bits(rng).random_raw(4).tolist(),
        seed=lambda rng, seed: _seed_bits(bits(rng), seed),
    )


_KINDS = {
    "random.Random": _Kind(
        get_state=lambda rng: rng.getstate(),
        set_state=lambda rng, state: rng.setstate(state),
        draw=lambda rng: (rng.random(), rng.random(), rng.random()),
        seed=lambda rng, seed: rng.seed(seed),
    ),
    "numpy.random.BitGenerator": _numpy(lambda bits: bits),
    "numpy.random.Generator": _numpy(attrgetter("bit_generator")),
    # Its state is more than its bit generator's, since it may have drawn a normal deviate ahead.
    "numpy.random.RandomState": _Kind(
        get_state=lambda rng: rng.get_state(legacy=False),
        set_state=lambda rng, state: rng.set_state(state),
        draw=lambda rng: rng.bytes(32),
        seed=lambda rng, seed: rng.set_state(type(rng._bit_generator)(seed).state),
    ),
    "torch.Generator": _Kind(
        get_state=lambda rng: rng.get_state(),
        set_state=lambda rng, state: rng.set_state(state),
        draw=lambda rng: rng.get_state().tolist(),
        seed=lambda rng, seed: rng.manual_seed(seed >> 65),  # It takes 63 of the seed's 128 bits.
    ),
}


def _kind_of(cls: type) -> _Kind | None:
    """Return how to handle the generators of this class, or None if it is no generator with a state."""
    for path, kind in _KINDS.items():
        module, _, name = path.rpartition(".")
        base = getattr(sys.modules.get(module), name, None)
        if base and issubclass(cls, base):
            return None if _is_systems(cls) else kind
    return None


def _is_systems(cls: type) -> bool:
    """Return whether it is `SystemRandom`, which draws from the operating system and has no state."""
    return issubclass(cls, getattr(sys.modules.get("random"), "SystemRandom", ()))


def _reseed(rng: Any, salt: object) -> None:
    """Move a generator to a new stream, which follows from its present state and the salt."""
    kind = _kind_of(type(rng))
    assert kind
    kind.seed(rng, xxh3_128_intdigest(ascii((kind.draw(rng), salt)).encode()))


def _state(rng: Any) -> Any:
    """Return a generator's state, or None if it is of no kind that has one."""
    kind = _kind_of(type(rng))
    return kind.get_state(rng) if kind else None


def _set_state(rng: Any, state: Any) -> None:
    if kind := _kind_of(type(rng)):
        kind.set_state(rng, state)


def global_generator(module: str) -> Any:
    """Return the generator behind the plain functions of one of the libraries in GLOBALS."""
    return attrgetter(GLOBALS[module])(import_module(module))


def global_state(module: str) -> Any:
    """Return the state of a library's global generator, or None if the library is not imported."""
    return _state(global_generator(module)) if _has_generator(module) else None


def _has_generator(module: str) -> bool:
    """Return whether a library is imported far enough to have its generator. One may import another."""
    return hasattr(sys.modules.get(module), GLOBALS[module].partition(".")[0])


def reduce(obj: Any) -> Any:
    """Return how to pickle a generator, or NotImplemented for any other object.

    All the pickles of one generator give one object in a task.
    """
    if _is_systems(type(obj)):
        return type(obj), ()
    if not _kind_of(type(obj)):
        return NotImplemented
    if module := module_owning(obj):  # Code holds this one after `from random import random`.
        return global_generator, (module,)
    return _arrive, (id(obj), *obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL)[:3])


def is_generator(obj: object) -> bool:
    """Return whether it is a random generator of a kind that tasks get their own streams of."""
    return _kind_of(type(obj)) is not None


def module_owning(obj: object) -> str | None:
    """Return the library whose global generator this is, if it is one."""
    return next((name for name in GLOBALS if _has_generator(name) and obj is global_generator(name)), None)


def advance(generators: Iterable[Any]) -> None:
    """Move the program's own generators on, so that its next job does not draw the same numbers.

    A loop in the program would have moved them too. Anything that is no generator is passed over.
    """
    for rng in {id(rng): rng for rng in generators if _kind_of(type(rng))}.values():
        _reseed(rng, "the program")


class Repeats:
    """Gives a new stream to a generator that several frames of a job's `Items` hold.

    `Items` is input that the program holds in memory. Each of its frames is a pickle of its own, so each
    would otherwise have a copy that gives the same numbers.
    """

    def __init__(self) -> None:
        self._first: dict[int, tuple[Any, int]] = {}  # each generator, and the frame that it was first met in
        self._repeated: dict[int, Any] = {}

    def reduce(self, obj: Any, frame: int) -> Any:
        """Return how to pickle a generator that an earlier frame has held, or else NotImplemented."""
        if not _kind_of(type(obj)):
            return NotImplemented
        _, first_frame = self._first.setdefault(id(obj), (obj, frame))
        if first_frame == frame:
            return NotImplemented
        self._repeated[id(obj)] = obj
        fresh = pickle.loads(pickle.dumps(obj))
        _reseed(fresh, frame)
        return pickle.loads, (pickle.dumps(fresh),)

    def finish(self) -> None:
        """Move the program's own copies of the repeated generators on."""
        advance(self._repeated.values())


def _arrive(key: int, make: Callable[..., Any], arguments: tuple[Any, ...], state: Any = None) -> Any:
    """In a task: return the one generator that stands for the program's, and make it the first time."""
    streams = STREAMS.get()
    if key not in streams.held:
        rng = make(*arguments)
        if state is not None:
            rng.__setstate__(state)
        streams.add(key, rng)
    return streams.held[key].rng


def adopt_global(state: Any, seed: int, module: ModuleType) -> None:
    """In a task: give a library's global generator the program's state, or the seed if that is None."""
    if module.__name__ not in STREAMS.get().held:
        rng = attrgetter(GLOBALS[module.__name__])(module)
        kind = _kind_of(type(rng))
        assert kind
        if state is None:
            kind.seed(rng, seed)
        else:
            kind.set_state(rng, state)
        STREAMS.get().add(module.__name__, rng)


class _Held(NamedTuple):
    """Holds one of a task process's generators, with what its streams are seeded from."""

    rng: Any
    submitted: Any  # its state at submission
    salt: str  # mixed into the seed, so that a generator made by an import differs from the program's copy


class _Position(NamedTuple):
    """Holds all that decides a task's next random numbers."""

    task: object
    setups: int
    set_up: dict[Hashable, Any]
    states: dict[Hashable, Any]


class Streams:
    """Holds the generators of a task process, and gives each task its own stream of every one.

    To rewind a generator is to give it its state at submission. To branch it is to seed it from its present
    state and the task's name.
    """

    def __init__(self) -> None:
        self.held: dict[Hashable, _Held] = {}
        self._task: object = None  # the running task's name
        self._setups = 0  # how many calls of `setup()` that task has made
        self._set_up: dict[Hashable, Any] = {}  # the states that the last of them has left
        self._rewound = False  # Code that sets something up is running, and sees the states at submission.
        self._watching = False  # The three fields below are in use.
        self._left: dict[str, bytes] = {}  # the states of the global generators, as this class last left them
        self._drew: set[str] = set()  # the libraries whose global generators this task has drawn from
        self._drew_aside: set[str] = set()  # the same, for draws within `aside` by any task of the process

    def add(self, key: Hashable, rng: Any, salt: str = "") -> None:
        """Take charge of a generator, whose present state counts as that at submission."""
        self.held[key] = _Held(rng, _state(rng), salt)
        if not self._rewound:
            self._branch([self.held[key]])

    def begin(self, task: object, *, watching: bool = False) -> None:
        """Start the streams of a task, whose name must have the same repr in each attempt.

        With `watching`, `globals_drawn_from` can be asked afterwards.
        """
        self._task, self._setups, self._set_up, self._watching = task, 0, {}, watching
        self._rewind(self.held.values())
        self._branch(self.held.values())
        self._drew = set()

    def branch_off(self, part: object) -> None:
        """Start the streams of one part of a task, from the states that `setup()` has left."""
        self._task, self._setups = part, 0
        self._rewind(self.held.values())
        self._restore(self._set_up)
        self._branch(self.held.values())

    def apart(self, steps: Iterator[Any]) -> Iterator[Any]:
        """Yield what `steps` does, and let it draw and branch without changing the streams of the caller."""
        its_own = self._position()
        while True:
            callers = self._position()
            self._go_to(its_own)
            try:
                step = next(steps, None)
            finally:
                its_own = self._position()
                self._go_to(callers)
            if step is None:
                return
            yield step

    def _position(self) -> _Position:
        return _Position(self._task, self._setups, self._set_up, self._states())

    def _go_to(self, position: _Position) -> None:
        self._task, self._setups, self._set_up, states = position
        self._restore(states)

    def note_draws(self, modules: Iterable[str]) -> None:
        """Note that the task has drawn from these libraries' global generators."""
        self._drew.update(modules)

    def globals_drawn_from(self) -> list[str]:
        """Return the libraries from whose global generators a watched task has drawn.

        What is drawn while an object is set up counts too, even in an earlier task of the process, since
        later tasks use that object.
        """
        now = _global_states()
        self._drew.update(module for module, state in now.items() if self._left.get(module) != state)
        return sorted(self._drew | self._drew_aside)

    def may_have_drawn(self) -> bool:
        """Return whether a watched task may have drawn any number, other than to set something up."""
        self.globals_drawn_from()
        return bool(self._drew) or self.has_own_generators()

    def has_own_generators(self) -> bool:
        """Return whether the user's code holds any generator besides the libraries' global ones."""
        return not self.held.keys() <= GLOBALS.keys()

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Rewind the generators for `setup()`. The task's streams derive from the state that it leaves."""
        self._rewind(self.held.values())
        self._rewound = True
        try:
            yield
        finally:
            self._rewound = False
        self._setups, self._set_up = self._setups + 1, self._states()
        self._branch(self.held.values())

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Rewind the generators within the block, and afterwards let the streams go on as before.

        It is for setting something up at a moment that may differ between attempts.
        """
        states = self._states()
        self._rewind(self.held.values())
        was_rewound, self._rewound = self._rewound, True
        drew, self._drew = self._drew, set()
        try:
            yield
        finally:
            self._rewound = was_rewound
            # Generators that arrived within the block have no stream to go back to, so theirs start here.
            new = [held for key, held in self.held.items() if key not in states]
            self._rewind(new)
            if not was_rewound:
                self._branch(new)
            self._restore(states)
            self._drew_aside |= self._drew
            self._drew = drew

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Surround the import of one of the user's modules, and take charge of the generators that it makes.

        The import runs within `aside`, so that what it makes is the same in every process.
        """
        with self.aside():
            before = _all_generators()
            yield
            known = {*before, *(id(held.rng) for held in self.held.values())}
            for key, rng in _all_generators().items():
                if key not in known:
                    self.add(("imported", key), rng, "imported")

    def _states(self) -> dict[Hashable, Any]:
        return {key: _state(held.rng) for key, held in self.held.items()}

    def _restore(self, states: dict[Hashable, Any]) -> None:
        with self._changing():
            for key, state in states.items():
                _set_state(self.held[key].rng, state)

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
        """Let this class change the generators, without that counting as a draw by the task."""
        if self._watching:
            now = _global_states()
            self._drew.update(module for module, state in self._left.items() if now.get(module) != state)
        yield
        self._left = _global_states() if self._watching else {}


def _global_states() -> dict[str, bytes]:
    """Return the states of the imported libraries' global generators, in a form that compares."""
    states = {module: global_state(module) for module in filter(_has_generator, GLOBALS)}
    return {
        module: pickle.dumps(state.tolist() if module == "torch" else state)
        for module, state in states.items()
    }


def _all_generators() -> dict[int, Any]:
    """Return every generator in this process by its id, but for the bit generators inside others."""
    objects = gc.get_objects() if GLOBALS.keys() & sys.modules.keys() else []
    bits = _KINDS["numpy.random.BitGenerator"]
    classes = {cls for cls in set(map(type, objects)) if _kind_of(cls) not in (None, bits)}
    return {id(obj): obj for obj in objects if type(obj) in classes}


# The default serves every thread of a task process. An inline task sets its own.
STREAMS = ContextVar("streams", default=Streams())  # noqa: B039
