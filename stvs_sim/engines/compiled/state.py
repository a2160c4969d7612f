"""All that the time loop reads and writes. A run's own state is a column of numbers and a `CLOCK`."""

from typing import Annotated, Any, NamedTuple, get_type_hints

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from stvs_sim.codegen.lanes import LanesType

CLOCK = np.dtype(
    [
        ("time", float),  # s
        ("last_step", float),  # s: the one that ended at `time`; 0 after a switching
        ("step", float),  # s: the one that the error allows next; 0 while the run is at rest
        ("unsolved", float),  # s for which the network had no solution
        ("sample", np.int64),  # the next to record
        ("lost_synchronism", bool),
        ("ended", bool),
    ],
    align=True,
)
LANE = np.dtype(
    [
        ("run", np.int64),  # -1 in an idle lane
        ("switching", np.int64),  # its next
        ("kept", bool),  # whether the state to resume from is stored
    ],
    align=True,
)

Indices = Annotated[NDArray[np.int64], types.int64[::1]]
# These three follow from the `row_type` in use.
Table = Annotated[NDArray[np.void], lambda row: row[::1]]
Constants = Annotated[NDArray[np.floating], lambda row: LanesType(row).dtype[::1]]
Stored = Annotated[NDArray[np.floating], lambda row: LanesType(row).dtype[:, ::1]]
Floats = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Clocks = Annotated[NDArray[np.void], numba.from_dtype(CLOCK)[::1]]
Row = Annotated[int, types.int64]
Number = Annotated[float, types.float64]


class Substitution(NamedTuple):
    """Solves for some buses. A link is the bus that it changes, its entry of the factors, and the bus that it reads."""

    forward: Annotated[NDArray[np.uint32], types.uint32[:, ::1]]
    buses: Annotated[NDArray[np.uint32], types.uint32[::1]]
    backward: Annotated[NDArray[np.uint32], types.uint32[:, ::1]]


Part = Annotated[Substitution, lambda row: numba_type(Substitution, row)]

# Columns of `System.families`, after the address of each of `layout.KERNELS`.
PREDICT, CORRECT, CURRENT, OBSERVE, FIRST_ROW, FIRST_CONSTANT, FIRST_PORT, PLANTS = range(8)


class System(NamedTuple):
    """The grid and its kernels. A column holds the rows of `layout`, then the blocks below, then the plants."""

    order: Indices  # three arrays of the network's `Pattern`
    start: Indices
    targets: Indices
    iterated: Indices  # buses with a current that is not linear in the voltage
    inner: Part  # the buses that those reach in the elimination
    outer: Part  # the others
    varying: Indices  # buses whose devices change their admittance between switchings
    guessed: Indices  # the iterated and the varying buses
    families: Annotated[NDArray[np.int64], types.int64[:, ::1]]
    constants: Constants
    ports: Indices
    recorded: Indices  # rows: the stored buses' voltages, then the signals
    swings: Indices  # rows
    remaining: Indices  # rows, by unit
    # What a switching sets: 1 while a fault is on, the network's entries, and each unit's connected share.
    faulted_row: Row
    # For each recorded row, its value at the start of the last step, and of the one before.
    past_row: Row
    predicted_row: Row  # by bus: the voltage magnitude that the first stage predicted
    guess_row: Row  # by guessed bus: its voltage at the start of the last step
    factored_row: Row  # by bus: the devices' admittance that the network's factors hold


class Accuracy(NamedTuple):
    shortest: Number  # s
    longest: Number  # s
    step_error: Number  # pu: between the voltages after a step's two stages
    network_error: Number  # pu: the last change of the voltages in an iteration
    # A converter follows its bus's angle, and for an instant the network may have no solution that lets it.
    # A run fails if that leaves errors above `unsolved_error` for longer than `unsolved_time` in all.
    unsolved_error: Number  # pu
    unsolved_time: Number  # s
    pole_slip: Number  # rad
    earliest_end: Number  # s
    resolution: Number  # pu


class Batch(NamedTuple):
    """The runs, and what is to happen to them."""

    columns: Stored  # (run, row): the state to resume from
    clocks: Clocks
    first_switching: Indices  # by run, and one more
    switching_times: Floats
    switchings: Stored  # (switching, row from `faulted_row`)
    until: Number  # s
    samples: Floats  # s
    # The results.
    voltages: Annotated[NDArray[np.int16], types.int16[:, :, ::1]]
    signals: Annotated[NDArray[np.float32], types.float32[:, :, ::1]]
    present_clocks: Clocks
    present_voltages: Matrix
    present_remaining: Matrix


class Lanes(NamedTuple):
    """The runs that are being stepped, one in each lane, and the tables to work in."""

    table: Table
    clocks: Clocks
    lanes: Annotated[NDArray[np.void], numba.from_dtype(LANE)[::1]]
    flags: Table
    factors: Table  # of the network with the devices' admittances
    solution: Table
    reduced: Table  # the right-hand side, with the outer stages eliminated
    curves: Table  # three rows for each recorded one: its values through the last step, as a polynomial
    samples: Table  # by recorded row: its value at each lane's next sample


# Rows of `Lanes.flags`.
RUNNING, SWITCHED, STEP_RATIO, STEP_ERROR, NETWORK_ERROR, PEAK_VOLTAGE, ROTOR_SPREAD = range(7)
PAST_RATIO, WAY = range(7, FLAG_ROWS := 9)  # the last step over the one before; how far into it a sample is


def numba_type(kind: Any, row: Any) -> Any:
    marks = (hint.__metadata__[0] for hint in get_type_hints(kind, include_extras=True).values())
    return types.BaseTuple.from_types(
        [each if isinstance(each, types.Type) else each(row) for each in marks], kind
    )
