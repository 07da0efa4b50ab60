"""The bodies of stages. They run in task processes, and only they call the user's code."""

IN_THE_DEBUGGER = "debugger"  # the id of the attempt that the client runs again for `pdb=`
