"""Counter-based random streams on SplitMix64's mixing function."""

WORD = 2**64
GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def mix(z: int) -> int:
    z %= WORD
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB % WORD
    return z ^ z >> 31


class RandomStream:
    """A draw depends on the seed, the item and the position alone."""

    def __init__(self, seed: int, item: int) -> None:
        self._key = mix(mix(seed + GOLDEN_GAMMA) + item)

    def bits(self, position: int) -> int:
        return mix(self._key + (position + 1) * GOLDEN_GAMMA)

    def below(self, position: int, bound: int) -> int:
        return self.bits(position) * bound // WORD

    def uniform(self, position: int) -> float:
        return (self.bits(position) >> 11) / 2**53
