"""A fourth set of ordinary jobs, written from the user's manual alone."""
