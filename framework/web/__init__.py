"""The dashboard and HTTP API: a port that the master holds, served by a process that is its client."""
