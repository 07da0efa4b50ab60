"""Speed and memory beside the peers. Every module here lists its workloads in `WORKLOADS`."""
