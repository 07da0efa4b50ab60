"""What a task does for `JobFailed`, `pdb=`, `profile=` and `limit=`."""

IN_THE_DEBUGGER = "debugger"  # the id of the attempt that the client runs again for `pdb=`
