"""What the table formats share: rows from pairs, column types, and partition folders."""
