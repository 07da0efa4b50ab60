"""What a task does for `JobFailed`, `pdb=`, `profile=` and `limit=`."""
