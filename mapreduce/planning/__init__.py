"""On the client: a job to stages and tasks."""
