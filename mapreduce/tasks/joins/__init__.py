"""How each task of a join's left side comes by the right side's records that it needs.

The left side is never shuffled. So its order stays, and the rows of a hot key stay spread over its tasks.

1. The right side is **indexed**: its records go into buckets by key, and a census finds their size, their
   fields and the kinds of their keys.
2. If it is small, each left task takes all of it.
3. Otherwise each left task **asks** for its keys, and a task for each bucket **answers** with their records.
   It asks in **rounds**, each of so few records that their matches are likely to fit in its memory.

Either way a task looks its records up in a table, so the result has the same bytes.
"""
