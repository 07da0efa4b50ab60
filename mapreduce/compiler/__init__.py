"""Translates the user's simple functions into programs for the core's evaluator.

The evaluator runs a program with no effect but its pairs and counts, and on anything unusual has the real
function called for that record. So a program need only be right where it finishes, and whatever it cannot
do, such as a handler or a rare `print`, is simply left to Python.

| module | job |
|---|---|
| `program` | instructions, constants, and the bindings that say whether a program still holds |
| `builder` | registers, labels, and the instructions so far |
| `peephole`, `originals` | take needless instructions out |
| `deques`, `result_lists` | rewrite a function into a simpler one that does the same |
| `names` | what a name stands for: a variable, or an object that is known |
| `expressions`, `loops`, `texts`, `patterns`, `calls`, `statements` | the translator, each on the last |
| `primitives` | the last layer of the translator, for the operations of datasets |
| `library` | which library functions may be called, and what CPython does for each operation |
| `arguments` | adds a call, with its keywords put in their places |
| `translation` | a whole mapper or reducer, or a chain of mappers, and what it emits |
"""
