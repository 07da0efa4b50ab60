"""`MapReduce` jobs and chains of them, as nodes."""
