"""Steps under an L1 penalty, which leave coefficients at exactly zero."""

from collections.abc import Callable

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
    for _ in range(100):
        enough = 1e-7 * max(decrease(), 1e-6 * target)
        if coordinate_descent(H, l1, w, gradient, 10 + len(w) // 20, enough):
            break
        _solve_on_support(H, l1, w, gradient)
    step = ((w - start) * scale).reshape(shape)
    dropped = ((w == 0) & (l1 > 0)).reshape(shape)
    step[dropped] = -point.theta[dropped]  # so that zeros are exact
    return uncentred(step, factor.centre), decrease()


def _solve_on_support(H: Array, l1: Array, w: Array, gradient: Array) -> None:
    """Newton steps with the signs held, each as far as the first coefficient that reaches zero.

    One coordinate at a time is slow where columns are strongly correlated; this is not.
    """
    for _ in range(8):
        free = np.flatnonzero((w != 0) | (l1 == 0))
        rows, signs = H[free], np.sign(w[free]) * (l1[free] > 0)
        step = -lapack.dpotrs(damped_root(rows[:, free]), gradient[free] + l1[free] * signs)[0]
        crossing = step * signs < 0
        reach = np.where(crossing, -w[free] / np.where(crossing, step, 1), np.inf)
        length = min(1.0, reach.min())
        step = np.where(reach <= length, -w[free], length * step)
        w[free] += step
        gradient += step @ rows
        if length == 1:
            return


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
        -corrected(centred(steepest, -centre), lambda g: uncentred(centred(g, centre) * inverse, centre)),
        uncentred(-steepest * inverse, centre),  # this one still descends once it is cut short
    ):
        step = uncentred(step, -centre)
        decrease = -float(np.vdot(steepest, step)) / 2
        step = np.where(penalised & ((theta + step) * signs <= 0), -theta, step)
        if np.vdot(steepest, step) < -0.1 * decrease:
            break
    return uncentred(step, centre), decrease
