"""The one analysis of the user's code. Each answer is "certainly not" or "perhaps".

Only "certainly not" may turn on a shortcut. Nothing here runs the code that it looks at.

| module | answers |
|---|---|
| `mentions` | which names, strings and modules some code can use |
| `assignments` | which attributes and globals it may set |
| `statements` | which of a module's statements such code can depend on |
| `effects` | whether a function keeps state between calls, and whether it is pure |
| `fields` | which fields of a record a function can read |
| `records` | whether a class only holds fields |
| `integers` | whether a mapper emits only integers |
| `summaries` | whether a reducer needs only the sum, number or extremes of its values |
| `quickness` | whether a function may take long on one line |
| `footprints` | which objects, definitions and libraries can be reached from some live objects |
| `outside` | whether such code can touch anything outside its process |
| `syntax` | a function's syntax tree, for the others and for the compiler |
| `words` | which words a command, a script or a query holds |
"""
