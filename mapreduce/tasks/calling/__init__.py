"""What surrounds every call of the user's code: set-up, context, errors and bad records."""
