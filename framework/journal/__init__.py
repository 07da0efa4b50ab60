"""The records that outlast a master, and the database that holds them."""
