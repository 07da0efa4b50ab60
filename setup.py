"""Builds the compiled core. All else about the package is in pyproject.toml."""

import os
import runpy
from contextlib import suppress
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SANITIZERS = os.environ.get("MAPREDUCE_SANITIZE")  # such as address,undefined


class BuildCore(build_ext):
    def run(self) -> None:
        runpy.run_path(".ci/toolchain.py", run_name="__main__")
        super().run()
        # A program in the clone imports the clone's own packages, even after `pip install .`.
        if not SANITIZERS:
            with suppress(OSError):
                self.copy_extensions_to_source()


flags = ["-O2", "-g0"]
if SANITIZERS:
    flags = ["-O1", "-g1", f"-fsanitize={SANITIZERS}", "-fno-sanitize=vptr", "-fno-sanitize-recover=all"]
    flags += ["-fno-wrapv", "-D_GLIBCXX_ASSERTIONS"]
flags += ["-Wno-sign-compare", "-Wno-unused-function"]  # Cython's C++ has both.
core = Extension(
    "mapreduce.core.native",
    ["mapreduce/core/native.pyx"],
    depends=glob("mapreduce/core/*.pxi"),
    extra_compile_args=flags,
    extra_link_args=flags,
)
setup(ext_modules=cythonize([core], build_dir="build", quiet=True), cmdclass={"build_ext": BuildCore})
