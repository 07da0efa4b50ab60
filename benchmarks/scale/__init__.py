"""How time and resources grow. Every module here lists its workloads in `WORKLOADS`."""
