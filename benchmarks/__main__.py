from benchmarks import workloads
from benchmarks.cli import main

raise SystemExit(main(workloads))
