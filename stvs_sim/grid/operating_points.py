"""The state of a grid before the first event, in each scenario."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass
class ByScenario:
    """A base for tables whose fields are arrays over scenarios first, or dictionaries of such arrays."""

    def take(self, rows: NDArray | slice) -> Self:
        return replace(
            self,
            **{
                name: {key: each[rows] for key, each in field.items()}
                if isinstance(field, dict)
                else field[rows]
                for name, field in vars(self).items()
            },
        )


@dataclass
class OperatingPoints(ByScenario):
    """In pu on the system base."""

    solved: NDArray[np.bool_]
    magnitude: NDArray[np.float64]  # by bus
    angle: NDArray[np.float64]  # rad
    power: NDArray[np.complex128]  # by unit: generated, or drawn by a part of a load
    online: NDArray[np.bool_]  # by unit
    values: dict[str, NDArray[np.float64]]  # the device values that the case gives as ranges, by their keys
