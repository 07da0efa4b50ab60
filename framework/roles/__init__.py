"""What master, backup and worker say to one another, as pure state machines. The nodes carry it out."""
