"""How long to wait before trying again."""

import random

_FIRST_SECONDS = 0.25
_LONGEST_SECONDS = 10


def backoff(failures: int) -> float:
    """Doubles with each failure. The jitter keeps parallel steps from retrying in step."""
    return min(_FIRST_SECONDS * 2.0 ** (failures - 1), _LONGEST_SECONDS) * random.uniform(0.5, 1)
