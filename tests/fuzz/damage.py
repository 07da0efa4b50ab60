"""Seeded damage, for the sample of `make fuzz` that the tests run."""

import random


def damaged(sound, count, marks):
    """Yield copies of sound inputs with up to two faults each. `marks` are the format's special bytes."""
    generator = random.Random(1)
    for _ in range(count):
        data = bytearray(generator.choice(sound))
        for _ in range(generator.randrange(3)):
            start = generator.randrange(len(data) + 1)
            damage = generator.choice([b"", b"\xff" * 9, *marks, generator.randbytes(1)])
            data[start : start + generator.randrange(3)] = damage
        yield bytes(data)
