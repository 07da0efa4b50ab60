"""The store's names and the places of their copies, as the master knows them. None of it does I/O."""
