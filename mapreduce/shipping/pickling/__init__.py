"""The user's objects, functions and classes as pickles, and what a task calls in order to load those."""
