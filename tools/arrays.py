"""Names for the array types that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, as (height, width, 3) or a batch of those."""

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
