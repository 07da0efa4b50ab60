"""Each module adds its click commands to the command line, and imports heavy things only when they run."""
