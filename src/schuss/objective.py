"""The objective: a loss and a penalty over a Source.

Coefficients `theta` are (outputs, columns + 1) in the user's units, with the intercept last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from schuss import block_hessians, block_sums
from schuss.aliases import Array
from schuss.data.arrays import check_finite
from schuss.data.blocks import Block
from schuss.data.sources import MemorySource, Source
from schuss.kernels.grams import from_pairs
from schuss.kernels.means import penalised_means
from schuss.losses import Loss
from schuss.penalties import Penalty
from schuss.sampling import affordable_rows, telling_sample

# What Python adds to any pass, in the units of `kernels.threads`.
_CALL_COST = 250_000
# A pass that costs less is not worth compiling a kernel that spares it.
_WORTH_SHARING = 2_000_000


@dataclass(slots=True)
class Point:
    """The objective at `theta`. The gradient leaves out the L1 term."""

    theta: Array
    values: Array  # one for each output; softmax has its loss in the first
    errors: Array
    gradient: Array
    value: float


class Objective:
    """The weighted mean loss plus the penalty, with its derivatives."""

    def __init__(
        self, source: Source, loss: Loss, penalty: Penalty, outputs: int, fit_intercept: bool
    ) -> None:
        self.source, self.loss, self.penalty = source, loss, penalty
        self.outputs, self.fit_intercept = outputs, fit_intercept
        self.shape = (outputs, source.columns + 1)
        self.size = outputs * (source.columns + 1)
        self.weight, self._target_sums, self._offset_sums = source.sum(partial(_survey, loss, outputs))
        if not self.weight > 0:
            raise ValueError("Sample weights must contain at least one non-zero number.")
        self.visit_cost = block_sums.pass_cost(source.rows, source.entries, source.sparse, outputs)
        self.pass_cost = self.visit_cost * (1 + source.visit_cost) + _CALL_COST + 80 * self.size
        self.strengths = penalty.with_intercept(source.columns)
        self._constant_hessian: Array | None = None

    def over(self, source: Source, penalty: Penalty | None = None) -> "Objective":
        """The same problem on other rows."""
        return Objective(source, self.loss, penalty or self.penalty, self.outputs, self.fit_intercept)

    def on_sample(self, rows: int, telling: bool = False) -> "Objective":
        """The same problem on a sample of about this many rows, or itself if no sample will do.

        A `telling` sample favours unusual rows, and weights them down.
        """
        source, rows = self.source, affordable_rows(self.source, rows)
        if rows >= source.rows and source.whole:
            return self
        block = telling_sample(source, rows) if telling and rows < source.rows else source.sample(rows)
        if not block.rows or (block.weight is not None and not block.weight.any()):
            return self
        return self.over(MemorySource([block]))

    def on_columns(self, columns: Array) -> "Objective":
        """The same problem with all other coefficients held at zero."""
        return self.over(
            self.source.map(partial(Block.with_columns, columns=columns)), self.penalty.on(columns)
        )

    def for_output(self, output: int) -> "Objective":
        """One of several targets' problems."""
        source = self.source.map(partial(_one_target, output))
        return Objective(source, self.loss, self.penalty, 1, self.fit_intercept)

    @property
    def target_means(self) -> Array:
        """The weighted mean of each target, or each class's share."""
        return self._target_sums / self.weight

    @cached_property
    def constant_scores(self) -> Array:
        """The scores that predict `target_means`."""
        means = self.target_means
        if self.loss.labelled:
            return self.loss.link(np.minimum(np.maximum(means, 1e-12), 1 - 1e-12))
        with np.errstate(divide="ignore"):
            scores = self.loss.link(means)
        return np.where(scores > -np.inf, scores, -30.0)

    def null_model(self) -> Array:
        """Coefficients that predict about the mean for every row."""
        theta = np.zeros(self.shape)
        if self.fit_intercept:
            theta[:, -1] = self.constant_scores - self._offset_sums / self.weight
        return theta

    def evaluate(self, theta: Array, keep: bool = False) -> Point:
        """One pass. `keep` saves what a Hessian at this point needs: the rows' curvatures, or itself."""
        if keep and self.loss.quadratic and self.pass_cost > _WORTH_SHARING:
            work = partial(block_hessians.evaluate_with_hessian, self.loss, theta, self.shift)
            totals, sums, self._constant_hessian = self.source.sum(work)
            if not np.isfinite(sums).all():
                self.refuse_bad_values()
        else:
            few = self.outputs == 1 or self.outputs * self.source.rows <= block_sums.MOST_CURVATURES
            keep = keep and few and not self.loss.quadratic
            totals, sums = self.source.sum(
                partial(block_sums.evaluate, self.loss, theta, self.outputs, True, keep)
            )
        means, gradient, strengths = np.empty((2, self.outputs)), np.empty(self.shape), self.strengths
        value = penalised_means(totals, sums, self.weight, theta, strengths.l2, strengths.l1, means, gradient)
        if not self.fit_intercept:
            gradient[:, -1] = 0.0
        return Point(theta, means[0], means[1], gradient, value)

    def at_null_model(self, keep: bool = False) -> Point:
        """One pass at the null model, which also finds what the score compares with."""
        point = self.evaluate(self.null_model(), keep)
        if self.fit_intercept and isinstance(self._offset_sums, float):
            self._constant_errors = point.errors
        return point

    def measure(self, thetas: Array) -> tuple[Array, Array]:
        """The (models, outputs) values and errors of a stack of models, from one pass."""
        stacked = thetas.reshape(-1, self.shape[1])
        totals = self.source.sum(
            partial(block_sums.evaluate, self.loss, stacked, self.outputs, False, False)
        )[0]
        totals = totals.reshape(len(thetas), self.outputs, 2) / self.weight
        return totals[..., 0] + self.strengths.value(thetas), totals[..., 1]

    def scores(self, errors: Array) -> Array:
        """Accuracy, or the share of a constant model's error that is explained, for each row of errors."""
        if self.loss.labelled:
            return 1 - errors[:, 0]
        baseline = self._constant_errors
        ratios = np.where(baseline > 0, errors / np.where(baseline > 0, baseline, 1), errors > 0)
        return 1 - ratios.sum(axis=1) / self.outputs

    @cached_property
    def _constant_errors(self) -> Array:
        work = partial(block_sums.at_constant_scores, self.loss.error, self.constant_scores, False)
        return self.source.sum(work) / self.weight

    def refuse_bad_values(self) -> None:
        """Name the NaN or infinity that made a pass come out so, if X has one."""
        self.source.sum(_check_block)

    @cached_property
    def shift(self) -> Array:
        """A typical value of each column, taken off before squares are summed so that digits survive.

        All are zero if no column is far from zero. A sparse column has one only if it is stored in every
        row, and far from zero.
        """
        source = self.source
        if not self.fit_intercept:
            return np.zeros(source.columns)
        whole = source.whole or source.sample(64)
        X = whole.X[:: max(1, whole.rows // 15)]
        if not source.sparse:
            values = np.sort(X, axis=0)
            middle = values[len(X) // 2]
            return (
                middle.astype(float)
                if (np.abs(middle) > values[-1] - values[0]).any()
                else np.zeros(len(middle))
            )
        shift = np.zeros(source.columns)
        common, counts = np.unique(X.indices, return_counts=True)
        common = common[counts == X.shape[0]]
        if len(common):
            values = np.sort(X[:, common].toarray(), axis=0)
            middle = values[len(values) // 2]
            # A dummy that is usually 1 also looks constant here, and needs no shift.
            far = (np.abs(middle) > 100 * (values[-1] - values[0])) & (middle != 1)
            if far.any():
                always = source.sum(partial(_stored_once, common[far])) == source.rows
                shift[common[far][always]] = middle[far][always]
        return shift

    @cached_property
    def centre(self) -> Array | None:
        """`shift`, or None if that is all zeros."""
        return self.shift if self.shift.any() else None

    def sum_in_pieces(self, work: Callable[[Block], Any]) -> Any:
        """The sum of `work` over all rows, for work that holds a number for each row and output."""
        return self.source.sum(partial(block_sums.in_pieces, self.outputs, work))

    def spread(self, theta: Array | None = None) -> tuple[Array, Array, Array]:
        """Each output's mean curvature at `theta`, and the columns' means and variances under it.

        Without `theta` they are the plain weighted ones. Without an intercept nothing is centred.
        """
        work = partial(block_sums.moments, self.loss, theta, self.shift)
        curvatures, sums = self.source.sum(work) if theta is None else self.sum_in_pieces(work)
        first, second = sums[:2] / max(curvatures.mean(), 1e-300)
        if not self.fit_intercept:
            return curvatures / self.weight, np.zeros(len(first)), second
        variances = second - first * first
        variances[variances <= 1e-12 * second] = 0.0
        return curvatures / self.weight, first + self.shift, variances

    @cached_property
    def magnitudes(self) -> Array:
        """How far each column lies from its usual value, in the rows where it does: 1 for a rare dummy."""
        _, squares, sizes = self.source.sum(partial(block_sums.moments, self.loss, None, self.shift))[1]
        return squares / (sizes + 1e-300)

    def product(self, theta: Array, direction: Array) -> Array:
        """The Hessian at `theta` times a direction."""
        product = self.sum_in_pieces(partial(block_sums.curvature_product, self.loss, theta, direction))
        product = np.divide(product, self.weight, order="C")
        product += self.strengths.l2 * direction
        if not self.fit_intercept:
            product[:, -1] = 0.0
        return product

    def hessian(self, theta: Array, rows_per_class: float = np.inf, single: bool = False) -> Array:
        """The mean loss's Hessian, with no penalty, for columns from which `shift` is taken off.

        For softmax it covers all coefficients, class by class, and is approximate unless
        `rows_per_class` is infinite. For any other loss it is the first output's. With `single`, it is
        right to about seven digits.
        """
        if self._constant_hessian is not None:
            return self._constant_hessian / self.weight
        kept = rows_per_class / self.source.rows
        work = partial(block_hessians.hessian, self.loss, theta, self.shift, kept, single)
        sums = self.sum_in_pieces(work) if self.loss.coupled else self.source.sum(work)
        sums /= self.weight
        if not self.loss.coupled:
            return sums[0]
        blocks = np.zeros(self.shape * 2)
        from_pairs(sums, blocks)
        return blocks.reshape(self.size, self.size)

    def class_hessians(self, theta: Array, rows_per_class: float, single: bool) -> Callable[[int], Array]:
        """A function that gives roughly one class's own block of that Hessian. The rows must be in memory."""
        block = self.source.whole or self.source.sample(self.source.rows)
        sums = block_hessians.class_hessians(self.loss, theta, self.shift, rows_per_class, single, block)
        return lambda k: sums(k) / self.weight


def _survey(loss: Loss, outputs: int, block: Block) -> tuple[float, Array, Any]:
    """The weighted sums of 1, of the targets and of the offsets."""
    loss.check_targets(block.y, block.first_row)
    weight, offset = block.weight, block.offset
    if offset is not None and len(offset) not in (1, outputs):
        raise ValueError(f"offset has {len(offset)} columns, but the model has {outputs} outputs.")

    def total(lines: Array) -> Array:
        return lines.sum(axis=1) if weight is None else lines @ weight

    targets = np.bincount(block.y[0].astype(np.intp), weight, outputs) if loss.coupled else total(block.y)
    return (
        float(block.rows if weight is None else weight.sum()),
        targets,
        0.0 if offset is None else total(offset),
    )


def _one_target(output: int, block: Block) -> Block:
    offset = None if block.offset is None else block.offset[output % len(block.offset)][None]
    return Block(block.X, block.y[output][None], block.weight, offset, block.first_row)


def _check_block(block: Block) -> None:
    check_finite(block.X, block.first_row)


def _stored_once(columns: Array, block: Block) -> Array:
    X = block.X
    return np.bincount(X.indices[: X.nnz], minlength=X.shape[1])[columns] * X.has_canonical_format
