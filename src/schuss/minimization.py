"""`schuss.minimize`: the update rules on any function."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, approx_fprime

from schuss import schedules
from schuss.aliases import Array
from schuss.history import MOST_RECORDED_COEFFICIENTS
from schuss.kernels import sweeps
from schuss.kernels.bridge import specialised
from schuss.parameters import check_positive, is_auto
from schuss.rules import Rule, as_rule
from schuss.solvers.stepping import RAW_UNITS, Position

# SciPy's results number their endings, with 0 for success and 99 for a callback's stop.
_STATUS = {"converged": 0, "max_steps": 1, "oscillating": 2, "diverged": 3, "stopped": 99}
_JUDGED_STEPS = 40
_LONGEST_DOT = 8192  # for a longer one BLAS wakes its threads, which stalls on a busy machine


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    jac: Callable[..., Any] | bool | None = None,
    optimizer: str | Rule = "adam",
    learning_rate: float = 0.01,
    schedule: Any = None,
    max_steps: int = 1000,
    tol: float | None = 1e-6,
    callback: Callable[[Array], Any] | None = None,
) -> OptimizeResult:
    """Minimise `fun(x, *args)` from `x0` with an update rule, exactly as the estimators run it.

    Parameters
    ----------
    jac : the gradient, `jac(x, *args)`; True if `fun` returns the value and the gradient; or None
        for finite differences, which cost a call of `fun` for each variable
    optimizer : a rule's name, or a Rule
    schedule : "inverse", "cosine", or a function from the step, counted from 0, to a factor on the rate
    tol : stop once the gradient's length is below `tol`, and below `tol` times the first. None runs on.
    callback : called with x after each step. It may raise StopIteration.

    Returns SciPy's OptimizeResult. Beside `x`, `fun`, `jac`, `nit`, `success`, `status` and `message` it
    has `ending`, which is the status as a word, and `path`, which is x at the start and after each step
    (None for over 128 variables). A run that diverges is no exception: its `success` is False.
    """
    rule = _checked_rule(optimizer, learning_rate, schedule, max_steps, tol)
    problem = _Problem(fun, jac, args if isinstance(args, tuple) else (args,))
    x = np.array(x0, dtype=float, ndmin=1, order="C")
    if not x.size or not np.isfinite(x).all():
        raise ValueError("x0 must hold at least one number, and no NaN or infinity.")
    first_value, gradient = problem.value(x), problem.gradient(x)
    length = _length(gradient)
    if not math.isfinite(first_value + length):
        raise ValueError("fun or its gradient is NaN or infinite at x0.")
    enough = -1.0 if tol is None else tol * min(1.0, length)
    recorded = x.size <= MOST_RECORDED_COEFFICIENTS
    visited = deque([x], None if recorded else min(_JUDGED_STEPS, max(1, 10**6 // x.size)))
    step, steps, stopped = _stepper(rule, x), 0, False
    with np.errstate(over="ignore", invalid="ignore"):
        for factor in _factors(schedule, max_steps):
            if not enough < length < math.inf:
                break
            steps += 1
            visited.append(x := step(steps, learning_rate * factor, gradient))
            try:
                gradient = problem.gradient(x)
                length = _length(gradient)
                if callback is not None:
                    callback(x)
            except OverflowError:  # Python's own floats raise where NumPy's give infinity
                length = math.inf
            except StopIteration:
                stopped = True
                break
        judged = range(-min(len(visited), _JUDGED_STEPS if length > enough else 1), 0)
        values = [problem.value(visited[back]) for back in judged]
    ending = "stopped" if stopped else _ending(values, first_value, length, enough)
    return OptimizeResult(
        x=x,
        fun=values[-1],
        jac=gradient,
        nit=steps,
        nfev=problem.values,
        njev=steps + 1,
        success=ending == "converged",
        status=_STATUS[ending],
        ending=ending,
        message=_message(ending, steps, length, learning_rate),
        path=np.array(visited) if recorded else None,
    )


def _checked_rule(optimizer: Any, learning_rate: Any, schedule: Any, max_steps: Any, tol: Any) -> Rule:
    if is_auto(optimizer):
        raise ValueError('optimizer="auto" needs a linear model. Name a rule, such as "adam".')
    check_positive("learning_rate", learning_rate)
    check_positive("max_steps", max_steps, whole=True)
    check_positive("tol", tol, optional=True)
    schedules.check_schedule(schedule)
    if schedule == "plateau":
        raise ValueError('schedule="plateau" follows epochs. Use "inverse", "cosine" or a function.')
    return as_rule(optimizer)


class _Problem:
    """The user's function and gradient, with their answers checked."""

    def __init__(self, fun: Callable[..., Any], jac: Any, args: tuple[Any, ...]) -> None:
        if not (jac is None or jac is True or callable(jac)):
            raise ValueError(f"jac must be a function, True if fun returns both, or None, not {jac!r}.")
        self._fun = (lambda *given: fun(*given)[0]) if jac is True else fun
        self._jac = (lambda *given: fun(*given)[1]) if jac is True else jac or self._differences
        self._args, self.values = args, 0

    def value(self, x: Array) -> float:
        self.values += 1
        try:
            value = np.asarray(self._fun(x, *self._args), float)
        except OverflowError:
            return math.inf
        if value.size != 1:
            raise ValueError(f"fun must return one number, but returned the shape {value.shape}.")
        return value.item()

    def _differences(self, x: Array, *_: Any) -> Array:
        steps = 1.5e-8 * np.maximum(1.0, np.abs(x.ravel()))
        return approx_fprime(x.ravel(), lambda near: self.value(near.reshape(x.shape)), steps).reshape(
            x.shape
        )

    def gradient(self, x: Array) -> Array:
        gradient = np.asarray(self._jac(x, *self._args), float)
        if gradient.shape == x.shape:
            return gradient
        if gradient.squeeze().shape != x.squeeze().shape:
            raise ValueError(f"The gradient has the shape {gradient.shape}, but x has {x.shape}.")
        return gradient.reshape(x.shape)


def _stepper(rule: Rule, start: Array) -> Callable[[int, float, Array], Array]:
    """The estimators' own update, with the variables as coefficients and an intercept that stays out."""
    W = np.append(start, 0.0)[None]
    G, slots = np.zeros(W.shape), Position.start(rule, W).slots
    variables, slopes = (each[0, :-1].reshape(start.shape) for each in (W, G))
    fixed = W, slots, G, (0.0, 0.0), RAW_UNITS, False
    update = specialised(sweeps.update, rule, 1, 1.0, *fixed)

    def step(number: int, rate: float, gradient: Array) -> Array:
        slopes[...] = gradient
        update(rule, number, rate, *fixed)
        return variables.copy()

    return step


def _length(gradient: Array) -> float:
    if gradient.size <= _LONGEST_DOT:
        return math.sqrt(np.vdot(gradient, gradient))
    flat, starts = gradient.ravel(), range(0, gradient.size, _LONGEST_DOT)
    return math.hypot(*(_length(flat[start : start + _LONGEST_DOT]) for start in starts))


def _factors(schedule: Any, steps: int) -> Iterator[float]:
    for first in range(0, steps, 256):
        yield from schedules.factors(schedule, first, min(256, steps - first), steps).tolist()


def _ending(values: list[float], first: float, length: float, enough: float) -> str:
    """The verdict, from the function's last few values and the gradient's length."""
    last = values[-1]
    if not math.isfinite(last + length):
        return "diverged"
    if length <= enough and last <= first:
        return "converged"
    changes = np.diff(values)
    rises = changes > 1e-12 * np.abs(values[1:])
    if last > first:
        return "diverged" if rises.all() else "oscillating"
    stuck = len(values) == _JUDGED_STEPS and min(values[len(values) // 2 :]) >= min(
        values[: len(values) // 2]
    )
    return "oscillating" if stuck and rises.mean() > 0.25 else "max_steps"


def _message(ending: str, steps: int, length: float, rate: float) -> str:
    smaller = f"Check jac, or try learning_rate={rate / 10:g}."
    return {
        "converged": f"The gradient's length fell to {length:.2g} by step {steps:,}.",
        "max_steps": f"The gradient's length is {length:.2g} at step {steps:,}. To go on, raise max_steps.",
        "oscillating": f"The value bounces and no longer falls. {smaller}",
        "diverged": f"The value or its gradient blew up by step {steps:,}. {smaller}",
        "stopped": f"The callback stopped the run at step {steps:,}.",
    }[ending]
