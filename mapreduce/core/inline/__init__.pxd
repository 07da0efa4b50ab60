# The primitives: small functions that are compiled into each module that cimports them.
