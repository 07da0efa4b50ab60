"""Unix tools as mappers and reducers: `br`, `fm map` and `fm partition`."""
