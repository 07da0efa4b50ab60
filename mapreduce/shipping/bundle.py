"""The code bundle, which `packing` makes on the client and `unpacking` opens in a task process."""

from dataclasses import field

from mapreduce.analysis.syntax import Definition
from mapreduce.frozen import frozen
from mapreduce.shipping.modules.hooks import Hook
from mapreduce.shipping.modules.importer import Module
from mapreduce.shipping.modules.package_data import PackageData
from mapreduce.shipping.reuse.keeping import Keeping


@frozen
class CodeBundle:
    """Holds the user's code and the program's settings. Its pickle is the shared part of a plan."""

    # A page is a pickle of some of the stages' bodies, so that a task need not load them all.
    pages: tuple[bytes, ...]
    bodies_a_page: int
    inline: bool = False  # Tasks run in the program's own process.
    modules: dict[str, Module] = field(default_factory=dict)  # the user's, by name
    # The source of the code that is sent by value, by file and line, for tracebacks.
    lines: dict[str, dict[int, str]] = field(default_factory=dict)
    # The syntax trees of the functions among that code, for the compiler, each with its marshalled code.
    definitions: tuple[tuple[bytes, Definition], ...] = ()
    folder: tuple[str, int] = ("", 0)  # the submitter's working folder, and its inode
    search_path: tuple[str, ...] = ()  # the submitter's `sys.path`, if tasks share its Python
    packages: tuple[PackageData, ...] = ()  # the files in the user's packages, if tasks may run elsewhere
    hooks: tuple[Hook, ...] = ()  # the program's settings
    imports: tuple[str, ...] = ()  # the modules that the program has imported only for their effects
    optimize: int = 0  # the level of the program's -O
    keeping: Keeping | None = None  # None if the job keeps no tasks
