"""What runs the user's mappers, reducers and combiners over a task's records."""
