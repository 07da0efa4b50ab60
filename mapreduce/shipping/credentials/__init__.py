"""Values that look like credentials: how they are recognised, and how they stay out of a stored plan."""
