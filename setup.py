"""Builds the compiled core. All else about the package is in pyproject.toml."""

import os
import shlex
import shutil
import sys
import sysconfig
from contextlib import suppress
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildCore(build_ext):
    def run(self) -> None:
        compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++")[0]
        if not shutil.which(compiler):
            sys.exit(
                "mapreduce needs a C++ compiler: `apt install g++`, or `xcode-select --install` on a Mac."
            )
        if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
            sys.exit(
                "mapreduce needs Python's headers: `apt install python3-dev`, or `dnf install python3-devel`."
            )
        super().run()
        # A program in the clone imports the clone's own packages, even after `pip install .`.
        if not os.environ.get("MAPREDUCE_SANITIZE"):
            with suppress(OSError):
                self.copy_extensions_to_source()


flags = ["-O2", "-g0"]
if os.environ.get("MAPREDUCE_SANITIZE"):
    flags = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-wrapv"]
core = Extension(
    "mapreduce.core.native",
    ["mapreduce/core/native.pyx"],
    depends=glob("mapreduce/core/*.pxi"),
    extra_compile_args=flags,
    extra_link_args=flags,
)
setup(ext_modules=cythonize([core], build_dir="build", quiet=True), cmdclass={"build_ext": BuildCore})
