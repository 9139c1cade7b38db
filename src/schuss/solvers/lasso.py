"""Steps under an L1 penalty, which leave coefficients at exactly zero."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from schuss.aliases import Array
from schuss.kernels.quadratics import coordinate_descent
from schuss.objective import Point
from schuss.penalties import Penalty
from schuss.solvers.factors import Factor
from schuss.solvers.guides import Diagonal, centred, damped_root, reciprocal, uncentred


def proximal_step(factor: Factor, point: Point, target: float) -> tuple[Array, float]:
    """The step to the least of the quadratic model plus the L1 term, and the decrease there."""
    shape, H, scale = point.theta.shape, factor.matrix, factor.scale
    l1 = np.broadcast_to(factor.objective.strengths.l1, shape).ravel() * scale
    start = np.where(l1 > 0, point.theta.ravel() * reciprocal(scale), 0.0)
    slope = centred(point.gradient, factor.centre).ravel() * scale
    w, gradient = start.copy(), slope.copy()

    def decrease() -> float:
        return -float((slope + gradient) @ (w - start) / 2 + l1 @ (np.abs(w) - np.abs(start)))

    coordinate_descent(H, l1, w, gradient, 2, 0.0)
    sweeps = 10 + len(w) // 20 + 2_000_000 // (len(w) + 10) ** 2  # about as dear as a solve on the support
    for _ in range(100):
        before = decrease()
        if coordinate_descent(H, l1, w, gradient, sweeps, 1e-7 * max(before, 1e-6 * target)):
            break
        solved = _solve_on_support(H, l1, w, gradient)
        if solved and target < decrease() < 1.05 * before:  # another step will follow, from a better model
            break
    step = ((w - start) * scale).reshape(shape)
    dropped = ((w == 0) & (l1 > 0)).reshape(shape)
    step[dropped] = -point.theta[dropped]  # so that zeros are exact
    return uncentred(step, factor.centre), decrease()


def _solve_on_support(H: Array, l1: Array, w: Array, gradient: Array) -> bool:
    """Newton steps with the signs held, in which coefficients stop at zero. True once a step is whole.

    One coordinate at a time is slow where columns are strongly correlated; this is not.
    """
    for _ in range(8):
        free = np.flatnonzero((w != 0) | (l1 == 0))
        rows, now, signs = H[free], w[free], np.sign(w[free]) * (l1[free] > 0)
        inner, slope = rows[:, free], gradient[free] + l1[free] * signs
        step = -lapack.dpotrs(damped_root(inner), slope)[0]
        reach = np.divide(-now, step, out=np.full(len(free), np.inf), where=step * signs < 0)
        # Up to the first zero there is always a gain. Going past more of them is tried too.
        stops = np.sort(reach[reach < 1])
        lengths = np.r_[stops[2 ** np.arange(len(stops).bit_length()) - 1], 1.0][:, None]
        moves = np.where(reach <= lengths, -now, lengths * step)
        best = np.vecdot(moves, slope + moves @ inner / 2).argmin()
        w[free] += moves[best]
        gradient += moves[best] @ rows
        if not len(stops):
            return True
    return False


def orthant_step(
    strengths: Penalty, guide: Diagonal, point: Point, corrected: Callable[..., Array]
) -> tuple[Array, float]:
    """OWL-QN's step: quasi-Newton on the coefficients that are free to move, with none let past zero.

    `corrected(gradient, first_guess)` applies L-BFGS. The decrease is that before any is stopped.
    """
    theta, centre = point.theta, guide.centre
    steepest = strengths.steepest(theta, centred(point.gradient, centre))
    penalised = np.asarray(strengths.l1) > 0
    signs = np.sign(np.where(theta == 0, -steepest, theta)) * penalised
    inverse = guide.inverse * ((signs != 0) | ~penalised)
    for step in (
        -corrected(centred(steepest, -centre), partial(guide.solve, inverse=inverse)),
        uncentred(-steepest * inverse, centre),  # this one still descends once it is cut short
    ):
        step = uncentred(step, -centre)
        decrease = -float(np.vdot(steepest, step)) / 2
        step = np.where(penalised & ((theta + step) * signs <= 0), -theta, step)
        if np.vdot(steepest, step) < -0.1 * decrease:
            break
    return uncentred(step, centre), decrease


def imbalance(strengths: Penalty, guide: Diagonal, point: Point) -> float:
    """A rough gap that needs no curvature, from the largest share by which a slope is off its penalty's."""
    steepest = strengths.steepest(point.theta, centred(point.gradient, guide.centre))
    share = (np.abs(steepest) * reciprocal(strengths.l1 + strengths.l2 * np.abs(point.theta))).max()
    return float(share**2 * (strengths.l1 * np.abs(point.theta)).sum()) / 30
