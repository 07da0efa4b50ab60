"""What nodes, clients and the tracker say to one another."""
