"""The store's I/O: immutable blobs on the workers' disks. The names are in `roles.metadata`.

A `DataNode` keeps a worker's `BlobDirectory`. A client's `Store` reaches it, and the master, over a `Link`.
"""
