"""From pairs to sorted groups: keys, partitioners, grouping and spill."""
