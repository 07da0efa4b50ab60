"""Runs one job as a user's program would, and saves its counters and the paths of its parts as JSON.

Usage: python -m benchmarks.ordinary.job MODULE FUNCTION DATA OUTPUT REPORT
"""

import json
import sys
from importlib import import_module
from pathlib import Path

from mapreduce import mapreduce


def main() -> None:
    module, function, data, output, report = sys.argv[1:]
    job = getattr(import_module(module), function)
    result = mapreduce(job(Path(data), Path(output)))
    parts = [str(path) for path in result.files]
    Path(report).write_text(json.dumps({"counters": dict(result.counters), "parts": parts}))


if __name__ == "__main__":
    main()
