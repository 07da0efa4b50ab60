"""The Dask engine: Dask schedules the attempts, and their blocks go to a scratch that all workers reach."""
