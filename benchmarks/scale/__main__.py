from benchmarks import scale
from benchmarks.cli import main

raise SystemExit(main(scale))
