import sys

from distributed import Client, LocalCluster

from benchmarks.peers import as_line, load, serve

if __name__ == "__main__":
    job, source, cores = sys.argv[1:]
    cluster = LocalCluster(
        n_workers=int(cores),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # The scheduler serves its health routes even with no dashboard.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster):
        print(cluster.scheduler_address, flush=True)
        serve(lambda out: load(job).bag(source).map(as_line).to_textfiles(f"{out}/part-*", last_endline=True))
