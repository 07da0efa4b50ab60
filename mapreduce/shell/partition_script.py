"""`fm partition` as tasks run it, once for each input. It skips the package's slow imports."""

import os
import sys
from types import ModuleType

if __name__ == "__main__":
    package = sys.modules["mapreduce"] = ModuleType("mapreduce")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]

    from mapreduce.shell.partition import main

    main(sys.argv[1:])
