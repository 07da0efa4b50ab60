"""The replicated store: names in the journal, and immutable blobs on the workers' disks.

catalogue, log, versions, names     the names, as the master knows and changes them, with no I/O
copies, placement, derived          which worker holds what, likewise
data_node                             the store's share of a worker
blobs, directory, inventory             blobs on one disk
editing, transfer, health           what commands do
connect, client, upload             finding, reading and writing, over a Link:
remote, offline, relay              to a cluster, to a home where none runs, or out of a task
"""
