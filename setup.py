"""Builds the compiled core. All else about the package is in pyproject.toml."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, os.path.abspath(".ci"))
import toolchain
from core_modules import SANITIZERS, Module, modules, remove_orphans

DIRECTIVES = {"language_level": 3, "auto_pickle": False, "binding": False, "cdivision": True}
# Cython's error paths make the core's primitives look too large for GCC to inline. Clang ignores this.
INLINING = ["--param=max-inline-insns-single=250", "--param=inline-unit-growth=100"]
# These save a twelfth of the build. A processor orders instructions by itself, and a second way to call each
# class would gain little, since the loops seldom call one.
SPARING = ["-fno-schedule-insns", "-fno-schedule-insns2", "-DCYTHON_VECTORCALL_TPNEW=0"]
FLAGS = ["-O2", "-g0", *INLINING, *SPARING]
FLAGS += ["-Wno-unused-command-line-argument", "-Wno-ignored-optimization-argument"]  # for Clang
if SANITIZERS:
    FLAGS = ["-O1", "-g1", f"-fsanitize={SANITIZERS}", "-fno-sanitize=vptr", "-fno-sanitize-recover=all"]
    FLAGS += ["-fno-wrapv", "-D_GLIBCXX_ASSERTIONS"]
FLAGS += ["-std=c++11", "-DCYTHON_ATOMICS=0"]  # Every module has fewer headers to read.
FLAGS += ["-Wno-sign-compare", "-Wno-unused-function"]  # Cython's C++ has both.


class BuildCore(build_ext):
    """Builds the modules whose sources have changed, in parallel."""

    def run(self) -> None:
        toolchain.check()
        every = self.extensions
        self.is_forced = self.force
        if self.inplace and not self.is_forced:
            self.extensions = [each for each in every if not module_of(each).is_built()]
        self.force = True  # Otherwise setuptools would go by the files' times, and might skip a stale one.
        remove_orphans(Path(self.build_lib))
        super().run()
        self.extensions = every
        # A program in the clone imports the clone's own packages, even after `pip install .`.
        if not (SANITIZERS or self.inplace):
            with suppress(OSError):
                self.copy_extensions_to_source()

    def build_extensions(self) -> None:
        """Translate the modules one by one, and compile each in the background as soon as it is ready."""
        gc.disable()  # Cython would spend a third of its time there, to save 150 MB.
        with ThreadPoolExecutor(os.cpu_count()) as compilers:
            builds = [
                compilers.submit(self.build_extension, self.translated(extension))
                for extension in self.extensions
                if self.is_forced or not module_of(extension).is_built(Path(self.build_lib))
            ]
        gc.freeze()  # Python collects at exit all the same, which would take a second.
        for build in builds:
            build.result()

    def translated(self, extension: Extension) -> Extension:
        """Return the extension with C++ for its source, which ends with the digest of the Cython files."""
        from Cython.Build import cythonize  # pip runs this file three times, and only once to build.

        digest = module_of(extension).digest()
        (generated,) = cythonize(
            [extension], build_dir=self.build_temp, compiler_directives=DIRECTIVES, force=True, quiet=True
        )
        with open(generated.sources[0], "a") as source:
            source.write(f'__attribute__((used)) static const char source_digest[] = "{digest}";\n')
        in_cpp = copy(extension)  # Unlike Cython's new one, this has what setuptools noted on it.
        in_cpp.sources = generated.sources
        return in_cpp


def extension_of(module: Module) -> Extension:
    return Extension(
        module.name, [str(module.pyx)], language="c++", extra_compile_args=FLAGS, extra_link_args=FLAGS
    )


def module_of(extension: Extension) -> Module:
    return Module(Path(extension.sources[0]))


setup(ext_modules=[extension_of(module) for module in modules()], cmdclass={"build_ext": BuildCore})
