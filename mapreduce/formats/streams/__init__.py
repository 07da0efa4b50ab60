"""From a stored file to the bytes and text of one split: compression, archives and decoding."""
