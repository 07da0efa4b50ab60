"""How each contender is started and timed."""
