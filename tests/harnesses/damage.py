"""The ways in which an SD card corrupts a file."""

SECTOR_BYTES = 512


def flip_bit(content, bit_index):
    damaged = bytearray(content)
    damaged[bit_index // 8] ^= 1 << bit_index % 8
    return bytes(damaged)


def zero_sector(content, offset):
    """Zero the sector that holds the byte at `offset`."""
    start = offset - offset % SECTOR_BYTES
    return (content[:start] + bytes(SECTOR_BYTES) + content[start + SECTOR_BYTES :])[: len(content)]


def corrupt_randomly(content, rng):
    """Flip one bit or zero one sector, as `rng` (a `random.Random`) chooses."""
    if rng.random() < 0.5:
        return flip_bit(content, rng.randrange(8 * len(content)))
    return zero_sector(content, rng.randrange(len(content)))
