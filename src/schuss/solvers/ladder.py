"""The cost model of `"auto"`: the ways to know the curvature, from rough and cheap to exact."""

import math
from dataclasses import dataclass
from typing import Literal

from schuss.block_hessians import gram_cost
from schuss.block_sums import MOST_CURVATURES
from schuss.objective import Objective

# The most rows of a Hessian that is held in memory, and the most entries of all classes' own.
MAX_MATRIX, _MAX_BLOCK_ENTRIES = 6000, 40_000_000
# A fit starts on the highest rung that costs no more passes than this, or whose whole cost is negligible.
_FIRST_PRICE, _NEGLIGIBLE_COST = 12, 5e6

# A cheaper sum is not worth compiling in single precision, and checking.
_WORTH_SINGLE = 5e6
# What Python adds for drawing a sample and fitting it.
_SAMPLING_COST = 3e6


@dataclass(slots=True)
class Rung:
    """A part of the Hessian, summed over this many rows. Its price is counted in passes."""

    part: Literal["diagonal", "blocks", "matrix"]
    rows: int
    price: float
    # Softmax keeps about this many of the rows for each class.
    rows_per_class: float = math.inf
    # What a step costs, where L1 makes it far more than its pass.
    step_price: float = 1.0
    # Whether its products are tried in single precision.
    single: bool = False

    @property
    def renewal(self) -> float:
        """The price, counted in steps on this rung."""
        return self.price / self.step_price


def ladder_for(objective: Objective, rough: bool = False) -> list[Rung]:
    """The rungs that a fit may climb, from the one on which it starts. A `rough` fit takes few steps."""
    matrices = _matrix_rungs(objective)
    price = matrices[0].price if matrices else math.inf
    if len(matrices) == 1 and price * objective.pass_cost < _NEGLIGIBLE_COST / 3:
        matrices[0].price = min(price, 1.0)  # weighing it against passes would cost more than it saves
    if price * objective.pass_cost < _NEGLIGIBLE_COST:
        return matrices
    # Far from the optimum, softmax's whole Hessian guides no better than its blocks.
    rungs = [rung for rung in _block_rungs(objective) if price > max(3, 2 * rung.price)] + matrices
    # A constant Hessian is paid for once, and any other about three times.
    most = _FIRST_PRICE * (3 if objective.loss.quadratic else 1) / (4 if rough else 1)
    if not rungs or rungs[0].price > most:
        rungs.insert(0, Rung("diagonal", objective.source.rows, 1.0))
    return rungs


def row_space_price(objective: Objective) -> float:
    """The passes that it costs to solve a wide problem as a square one. Infinite if that cannot be done."""
    source, penalty, rows = objective.source, objective.penalty, objective.source.rows
    if 1.5 * rows > min(source.columns, 1.5 * MAX_MATRIX) or source.sparse or source.whole is None:
        return math.inf
    if penalty.has_l1 or not penalty.total:
        return math.inf
    products = gram_cost(source.columns, source.entries, False) + 20 * source.entries
    renewals = objective.outputs * (1 if objective.loss.quadratic else 2)
    fit = renewals * (gram_cost(rows, rows * rows, False) / 2 + _factoring_cost(rows)) + 1e7
    return (products + _factoring_cost(rows) + fit) / objective.pass_cost


def _summing_cost(objective: Objective, rows: float) -> float:
    source = objective.source
    return gram_cost(rows, rows * source.entries / source.rows, source.sparse)


def _suits_single(objective: Objective, summing_cost: float) -> bool:
    """L1 factors nothing, and so could not tell whether single precision was enough."""
    return summing_cost > _WORTH_SINGLE and not (objective.source.sparse or objective.penalty.has_l1)


def _factoring_cost(size: int) -> float:
    """It runs on one thread, and Python adds to it."""
    return size**3 / 8 + 60 * size**2 + 300_000


def _block_rungs(objective: Objective) -> list[Rung]:
    classes, width = objective.shape
    if not objective.loss.coupled or objective.penalty.has_l1 or classes * width**2 > _MAX_BLOCK_ENTRIES:
        return []
    kept = min(objective.source.rows, 400 + width // 2)
    rows = min(objective.source.rows, 20 * classes * kept, 10 * MOST_CURVATURES // classes)
    each = _summing_cost(objective, kept) + _factoring_cost(width) / 3 + 30 * rows + 800_000
    single = _suits_single(objective, classes * _summing_cost(objective, kept))
    return [Rung("blocks", rows, classes * each / objective.pass_cost, kept, single=single)]


def _matrix_rungs(objective: Objective) -> list[Rung]:
    (classes, width), total, coupled = objective.shape, objective.source.rows, objective.loss.coupled
    size = objective.size if coupled else width  # several targets of least squares share one matrix
    if size > MAX_MATRIX:
        return []
    kept = 60 * width + 500 if coupled and objective.visit_cost > 1e6 else math.inf

    def summing(rows: int, kept: float) -> float:
        if not coupled:
            return _summing_cost(objective, rows) / objective.pass_cost
        terms = min(classes * (classes - 1) / 2, classes * kept / rows)
        return (_summing_cost(objective, rows) * terms + 10 * rows * classes**2) / objective.pass_cost

    def rung(rows: int, kept: float) -> Rung:
        passes, factoring = summing(rows, kept), _factoring_cost(size) / objective.pass_cost
        step_price = 1 + 3 * factoring * objective.penalty.has_l1
        final = objective.loss.quadratic and rows == total  # its one step needs every digit
        single = not final and _suits_single(objective, passes * objective.pass_cost)
        return Rung("matrix", rows, passes + factoring, kept, step_price, single)

    # The first sample is as large as one pass would pay for.
    whole = summing(total, kept)
    rows = int(max(total / max(whole, 12), 16 * objective.size, 1000))
    rungs = []
    cheap = whole * objective.pass_cost < _SAMPLING_COST or (objective.loss.quadratic and whole < 4)
    while 4 * rows <= total and not cheap:  # a larger copy could take half the input's memory
        rungs.append(rung(rows, kept))
        rows *= 6
    return rungs + [rung(total, each) for each in sorted({kept, math.inf})]
