"""Jobs that were written for other tools, as they are: mrjob and Hadoop Streaming."""
