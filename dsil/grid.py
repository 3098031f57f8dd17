"""The cells of a raster, whose rows are flat while they are scored."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Grid:
    """Row i is the cell `np.unravel_index(i, shape)`."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: dict[str, np.ndarray]
    """The coordinate along each dimension that has one."""
    scalars: dict[str, Any] = field(default_factory=dict)
    """The "value", "dtype" and "attrs" of each scalar coordinate, such as the CRS, as in JSON."""
