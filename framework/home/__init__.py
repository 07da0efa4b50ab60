"""What a machine stores under MAPREDUCE_HOME: nodes' folders, scratch, and tasks for reuse."""
