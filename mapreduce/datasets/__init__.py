"""Datasets: a front end that turns `read`, `map`, `join` and the like into steps. It has no engine.

| module | job |
|---|---|
| `reading` | the functions that make a dataset |
| `dataset` | the `Dataset`, whose methods are the operations |
| `sources` | makes the step of an operation, which reads the files itself where it can |
| `labels`, `keys`, `keywords` | an operation's names, the keys that it takes, and its keywords |
| `groups`, `joins`, `orders`, `writing` | the steps of each family of operations |
| `prefixes` | reads only as much input as the first records need |
| `tables`, `frames` | records as text and HTML; as data frames |

A program imports these before its engine has started, so they import what only planning needs late.
"""
