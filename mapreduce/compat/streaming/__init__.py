"""`mapreduce streaming`: a Hadoop Streaming command line, as a plan."""
