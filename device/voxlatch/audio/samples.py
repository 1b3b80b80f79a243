"""The audio format of all of voxlatch: float32 mono samples at 16 kHz, with full scale at 1."""

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 16_000

Samples = NDArray[np.float32]
