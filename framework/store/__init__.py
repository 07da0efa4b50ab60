"""The replicated store: names in the journal, and immutable blobs on the workers' disks.

catalogue, names, copies, derived   what the master knows and decides, with no I/O
service, steward                    the store's share of a master and of a worker
blobs, shelf, inventory             blobs on one disk
editing, transfer, health           what commands do
connect, client, upload             finding, reading and writing, over a Link:
remote, offline, relay              to a cluster, to a home where none runs, or out of a task
"""
