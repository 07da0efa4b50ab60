"""Python finds this file only if the compiled module of the same name is not beside it."""

raise ImportError("mapreduce's core is not built for this Python. In its clone, run `make build`.")
