"""A fit's history and its rule's state as JSON values: all that lets training go on as if never stopped."""

from typing import Any, get_args

import numpy as np

from schuss.aliases import Array
from schuss.history import History, Status
from schuss.model_file.values import Fields, array_to_json, number_to_json
from schuss.rules import Rule
from schuss.solvers.descent import DescentState
from schuss.solvers.rates import Moments, Pace
from schuss.solvers.stepping import Position

# These names are the format's. They stay, whatever becomes of the attributes that they fill.
_CURVES = ("loss", "score", "seconds", "validation_loss", "learning_rate")


def history_to_json(history: History) -> dict[str, Any]:
    """The ending, and each epoch's figures."""
    return {
        "status": history.status,
        "message": history.message,
        "start_loss": number_to_json(history.start_loss),
        "start": None if history.start is None else array_to_json(history.start),
        **{name: array_to_json(history.series[name]) for name in (*_CURVES, "coefficients")},
    }


def read_history(saved: Fields, shape: tuple[int, int]) -> History:
    """What `history_to_json` wrote, for coefficients of this shape."""
    status = saved.get("status", str)
    saved.check(status in get_args(Status), "status", "is unknown")
    history = History(status, saved.get("message", str), saved.number("start_loss"))
    if saved.get("start", list, dict, optional=True) is not None:
        history.start = saved.array("start", shape)
    history.extend(**{name: saved.array(name, (None,), finite=False).tolist() for name in _CURVES})
    history.extend(coefficients=saved.array("coefficients", (None, *shape), finite=False))
    for name, values in history.series.items():
        whole = name in ("loss", "score", "seconds")  # the others skip epochs that had none
        saved.check(
            len(values) == len(history) if whole else len(values) <= len(history),
            name,
            "has the wrong length",
        )
    return history


def state_to_json(state: DescentState | None, theta: Array) -> dict[str, Any] | None:
    """A rule's state. Its own coefficients differ from the model's after early stopping."""
    if state is None:
        return None
    position, pace, moments = state.position, state.pace, state.moments
    return {
        "updates": int(position.updates),
        "epochs": int(position.epochs),
        "rows": int(state.rows),
        "weight": float(state.weight),
        "coefficients": None if np.array_equal(position.theta, theta) else array_to_json(position.theta),
        "memory": array_to_json(position.slots),
        "pace": {"rate": float(pace.rate), "loss": number_to_json(pace.loss)},
        "scaling": moments and {
            "weight": float(moments.weight),
            "means": array_to_json(moments.means),
            "variances": array_to_json(moments.variances),
            "null_losses": array_to_json(moments.losses),
            "curvature": float(moments.curvature),
        },
    }  # fmt: skip


def read_state(saved: Fields | None, theta: Array, rule: Rule | None) -> DescentState | None:
    """What `state_to_json` wrote. Kernels check no bounds, so every shape is checked here."""
    if saved is None:
        return None
    outputs, width = theta.shape
    if saved.get("coefficients", list, dict, optional=True) is not None:
        theta = saved.array("coefficients", theta.shape)
    slots = saved.array("memory", (outputs, len(rule.start()) if rule else None, width), finite=False)
    pace, scaling, tiny = saved.part("pace"), saved.part("scaling", optional=True), 5e-324
    moments = scaling and Moments(
        weight=scaling.number("weight", tiny),
        means=scaling.array("means", (width - 1,)),
        variances=scaling.array("variances", (width - 1,)),
        losses=scaling.array("null_losses", (outputs,)),
        curvature=scaling.number("curvature", 0),
    )
    return DescentState(
        position=Position(theta, slots, updates=saved.count("updates"), epochs=saved.count("epochs")),
        pace=Pace(rate=pace.number("rate", 0), loss=pace.number("loss")),
        moments=moments,
        rows=saved.count("rows", 1),
        weight=saved.number("weight", tiny),
    )
