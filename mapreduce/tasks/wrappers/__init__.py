"""The mappers and reducers that run the operations of datasets.

A dataset's records are the values of pairs whose keys are None. A pair has a key only on its way into an
operation that needs one, such as a sort. The compiler translates these methods as it does the user's own,
with the user's function written out in them.
"""
