"""Estimates, tests and measures of fit, from a model and its rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from schuss.aliases import Array
from schuss.data.inputs import Dataset
from schuss.data.notes import counted
from schuss.families import family_of
from schuss.fitting import LinearModel
from schuss.inference.covariance import Covariance
from schuss.inference.likelihoods import Likelihood, likelihood_of
from schuss.inference.standard_errors import SEPARABLE, Errors, collinear_notes
from schuss.inference.summary import Summary
from schuss.inference.sums import Fit, Sums, products, sum_rows
from schuss.inference.terms import table_terms
from schuss.inference.text import MOST_SHOWN
from schuss.kernels import threads
from schuss.losses import Squared
from schuss.objective import Objective
from schuss.parameters import check_positive
from schuss.penalties import Penalty

MAX_TERMS = 3000
_MOST_CLASSES = 100
_CURVED_ROWS_PER_TERM = 5
_WEIGHTS = {"auto": None, "frequency": True, "precision": False}


def summarise(
    model: LinearModel,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    robust: bool = False,
    level: float = 0.95,
    weights: str = "auto",
    holdout: Any = None,
    max_terms: int = MAX_TERMS,
) -> Summary:
    """Estimates with standard errors, tests and intervals, given the rows that were fitted.

    Parameters
    ----------
    robust : base the tests and intervals on the sandwich errors, which are reported either way.
    level : of the confidence intervals.
    weights : "frequency" if a weight counts repeats of its row, "precision" if it scales one row's
        importance. "auto" takes whole numbers as counts.
    holdout : other rows to measure the model on, in any form that `fit` takes as `validation`.
    max_terms : a model with more coefficients gets no standard errors, whose time grows as their cube.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    if weights not in _WEIGHTS:
        raise ValueError(f"weights must be 'auto', 'frequency' or 'precision', not {weights!r}.")
    check_positive("max_terms", max_terms, whole=True)
    summary = describe(model)
    summary.robust, summary.level = bool(robust), float(level)
    with threads.using(model.n_jobs):
        with model._open(X, y, sample_weight, offset, model._schema) as dataset:
            objective = model._objective(dataset)
            _infer(summary, model, dataset, objective, _WEIGHTS[weights], max_terms)
            if len(summary.columns["estimate"]) > MOST_SHOWN and "statistic" not in summary.columns:
                summary._spreads = np.r_[[0.0] * objective.fit_intercept, np.sqrt(objective.spread()[2])]
        if holdout is not None:
            with model._open_validation(holdout, model._schema) as dataset:
                summary.holdout = _measure(model, dataset)
    return summary


def describe(model: LinearModel) -> Summary:
    """A summary of what needs no rows: the estimates, and how the fit ended."""
    schema, theta, history = model._fitted_schema, model._theta, model.history_
    classes = None if schema.classes is None else schema.classes.tolist()
    outputs = None if len(theta) == 1 else classes or list(range(len(theta)))
    if classes and outputs and Penalty.checked(model.l2, model.l1, theta.shape[1] - 1).absent:
        theta, outputs = theta[1:] - theta[0], outputs[1:]  # only the classes' differences are determined
    intercept = bool(model.fit_intercept)
    return Summary(
        family_of(type(model)), schema.target, classes, history.status, history.message,
        model.method_, len(history), table_terms(model), outputs,
        {"estimate": theta.ravel()[_table_order(theta.size, theta.shape[1], intercept)]}, notes=model.notes_,
    )  # fmt: skip


def _table_order(size: int, width: int, intercept: bool) -> Array:
    """The places of the table's rows among the coefficients: each intercept goes first, or is left out."""
    return np.roll(np.arange(size).reshape(-1, width), 1, axis=1)[:, 1 - intercept :].ravel()


def _per_target(values: Array) -> Any:
    return float(values[0]) if len(values) == 1 else values.tolist()


def _check_targets(objective: Objective, theta: Array) -> None:
    if objective.shape != theta.shape:
        raise ValueError(f"y has {objective.outputs} targets, but the model has {len(theta)}.")


def _measure(model: LinearModel, dataset: Dataset) -> dict[str, Any]:
    """The metrics on these rows, with no class weights."""
    theta, loss, source = model._theta, model._loss(dataset.schema), dataset.source
    outputs = len(theta) if loss.labelled else source.targets
    objective = Objective(source, loss, Penalty(), outputs, bool(model.fit_intercept))
    _check_targets(objective, theta)
    return _metrics(objective, sum_rows(objective, theta, True, False)[1])


def _metrics(objective: Objective, sums: Sums) -> dict[str, Any]:
    loss, error = sums.loss / objective.weight, sums.error / objective.weight
    labelled, likelihood = objective.loss.labelled, likelihood_of(objective.loss)
    explained = 1 - (sums.loss if labelled else sums.error) / np.where(sums.null > 0, sums.null, np.nan)
    explained[np.abs(explained) < 1e-13] = 0.0  # only rounding
    if labelled:
        metrics = {"log_loss": loss, "accuracy": 1 - error, "deviance_explained": explained}
    elif likelihood and not likelihood.estimates_variance:
        metrics = {"mean_deviance": likelihood.deviance_per_loss * loss, "deviance_explained": explained}
    else:
        metrics = {"rmse": np.sqrt(error), "r_squared": explained}
    return {"rows": objective.source.rows} | {name: _per_target(value) for name, value in metrics.items()}


def _obstacle(objective: Objective, max_terms: int) -> str | None:
    """Why this model can have no standard errors, if that is known before any pass."""
    outputs, terms = objective.outputs, objective.shape[1] - (not objective.fit_intercept)
    if not objective.penalty.absent:
        return "No standard errors or p-values: a penalty shrinks the estimates, so they would mislead."
    if objective.loss.coupled and outputs > _MOST_CLASSES:
        return f"No standard errors: they are computed for at most {_MOST_CLASSES} classes."
    # Several targets have a matrix each, which together may take the room of one large one.
    size = (outputs - 1) * terms if objective.loss.coupled else int(np.ceil(terms * outputs**0.5))
    if size > max_terms:
        return (
            f"No standard errors: the model is over the limit of {max_terms:,} terms. "
            f"To wait for them, set max_terms={size}, or --max-terms {size}."
        )
    return None


def _infer(
    summary: Summary,
    model: LinearModel,
    dataset: Dataset,
    objective: Objective,
    counts: bool | None,
    max_terms: int,
) -> None:
    theta = model._theta
    _check_targets(objective, theta)
    reweighted = objective.source is not dataset.source
    obstacle, likelihood = _obstacle(objective, max_terms), likelihood_of(objective.loss)
    fit, sums = sum_rows(objective, theta, False if reweighted else counts, not obstacle)
    summary.rows = objective.source.rows
    summary.loss = float(sums.loss.sum() / objective.weight + np.sum(objective.strengths.value(theta)))
    summary.metrics = _measure(model, dataset) if reweighted else _metrics(objective, sums)
    if likelihood:
        summary.test = "t" if likelihood.estimates_variance else "z"
        summary.deviance = _per_target(likelihood.deviance_per_loss * sums.loss)
        summary.null_deviance = _per_target(likelihood.deviance_per_loss * sums.null)
    if obstacle := obstacle or _obstacle_in(objective, sums):
        return summary.notes.append(obstacle)
    if sums.unequal_blocks and not reweighted and counts is None:
        meaning = "whole numbers, so each counts repeats of" if fit.counts else "not whole, so each scales"
        summary.notes.append(f"The weights are {meaning} its row.")
    _add_inference(summary, objective, fit, sums, None if reweighted else likelihood)


def _obstacle_in(objective: Objective, sums: Sums) -> str | None:
    """Why there are no standard errors, if the rows show a reason."""
    if objective.loss.labelled and not sums.error.any():
        return SEPARABLE
    if not (np.isfinite(sums.hessians).all() and np.isfinite(sums.spreads).all()):
        return "No standard errors: the values are so large that their squares overflow. Rescale them."
    needed = min(_CURVED_ROWS_PER_TERM * objective.shape[1], sums.weighted_rows / 2)
    if not likelihood_of(objective.loss) and sums.extras.min() < needed:
        return (
            f"No standard errors: they would rest on the {counted(sums.extras.min(), 'row')} at which the "
            "loss is curved. For Huber's loss, raise delta to about the size of a usual residual."
        )
    return None


def _covariance(objective: Objective, fit: Fit, sums: Sums, target: int) -> Covariance:
    def multiply(directions: Array) -> Array:
        return objective.source.sum(partial(products, fit, target, directions))

    hessian = sums.hessians[target % len(sums.hessians)]
    return Covariance(hessian, sums.spreads[target], objective.shift, objective.fit_intercept, multiply)


def _collinear_columns(objective: Objective) -> list[list[int]]:
    """By least squares, which gives every row a say. Another loss may be flat at some of the rows."""
    source = objective.source
    squares = Objective(source, Squared(), Penalty(), source.targets, objective.fit_intercept)
    return _covariance(squares, *sum_rows(squares, np.zeros(squares.shape), True, True), 0).collinear


def _add_inference(
    summary: Summary, objective: Objective, fit: Fit, sums: Sums, likelihood: Likelihood | None
) -> None:
    coupled, intercept = objective.loss.coupled, objective.fit_intercept
    covariances = [_covariance(objective, fit, sums, target) for target in range(len(sums.loss))]
    observations = objective.weight if fit.counts else sums.weighted_rows
    rank, equations = covariances[0].rank, objective.outputs - 1 if coupled else 1
    summary.df_model = rank - equations * intercept
    summary.df_residual = freedom = float(observations * equations - rank)
    from_residuals = likelihood is None or likelihood.estimates_variance
    if from_residuals and freedom <= 0:
        return summary.notes.append("No standard errors: there are no more rows than terms.")
    names, each = [*summary.terms[intercept:], "intercept"], []
    for target, covariance in enumerate(covariances):
        factors: tuple[float | None, float] = 1.0 if likelihood else None, 1.0
        if likelihood and from_residuals:  # the loss has no half, so its Hessian is twice XᵀX
            factors = 2 * sums.loss[target] / freedom, observations / freedom
        each.append(errors := Errors(covariance, factors, names))
        lines = slice(1, None) if coupled else slice(target, target + 1)
        if from_residuals and _is_perfect(objective, sums, target):
            errors.notes.append("No p-values: the fit is perfect, so the residuals are only rounding.")
            errors.testable = False
        else:
            theta = fit.theta[lines] - fit.theta[0] * coupled
            errors.check(theta, sums.gradient[lines], may_recede=not from_residuals)
    collinear = covariances[0].collinear
    if collinear and not (objective.loss.quadratic or (likelihood_of(fit.loss) and each[0].at_optimum)):
        collinear = _collinear_columns(objective)
        for errors in each:
            errors.explain_flat(collinear)
    summary.collinear = [[names[term] for term in terms] for terms in collinear]
    summary.notes += collinear_notes(summary.collinear)
    summary.notes += dict.fromkeys(note for errors in each for note in errors.notes)
    if not any(errors.at_optimum for errors in each):
        return
    summary.robust = summary.robust or likelihood is None
    _add_tests(summary, each, _table_order(sum(len(e.robust) for e in each), len(names), intercept))
    if likelihood and all(errors.at_optimum and errors.testable for errors in each):
        _add_likelihood(summary, likelihood, sums, observations, rank)
    if summary.robust:
        summary.notes.append("Tests and intervals use the robust standard errors.")


def _is_perfect(objective: Objective, sums: Sums, target: int) -> bool:
    rounding = objective.weight * (1e-14 * objective.target_means[target]) ** 2
    return bool(sums.error[target] <= 1e-22 * sums.null[target] + rounding)


def _add_tests(summary: Summary, each: list[Errors], order: Array) -> None:
    columns, tail = summary.columns, (1 + summary.level) / 2
    columns["std_error"] = np.concatenate([errors.classical for errors in each])[order]
    columns["robust_std_error"] = np.concatenate([errors.robust for errors in each])[order]
    used = columns["robust_std_error" if summary.robust else "std_error"]
    testable = np.repeat([errors.testable for errors in each], len(used) // len(each))
    used = np.where(testable & (used > 0), used, np.nan)
    columns["statistic"] = statistic = columns["estimate"] / used
    if summary.test == "t":
        chance, reach = (
            special.stdtr(summary.df_residual, -abs(statistic)),
            special.stdtrit(summary.df_residual, tail),
        )
    else:
        chance, reach = special.ndtr(-abs(statistic)), special.ndtri(tail)
    columns["p_value"] = 2 * chance
    columns["ci_low"], columns["ci_high"] = (
        columns["estimate"] - reach * used,
        columns["estimate"] + reach * used,
    )
    summary._covariance = partial(_joined_covariance, each, summary.robust, order)


def _joined_covariance(each: list[Errors], robust: bool, order: Array) -> Array:
    size = len(each[0].robust)
    joined = np.full((len(each), size, len(each), size), np.nan)
    for target, errors in enumerate(each):
        joined[target, :, target] = errors.matrix(robust)
    return joined.reshape(len(each) * size, -1)[np.ix_(order, order)]


def _add_likelihood(
    summary: Summary, likelihood: Likelihood, sums: Sums, observations: float, rank: int
) -> None:
    deviance, terms, freedom = likelihood.deviance_per_loss * sums.loss, summary.df_model, summary.df_residual
    log_likelihood = likelihood.log_likelihood(deviance, sums.extras, observations)
    summary.log_likelihood = _per_target(log_likelihood)
    summary.aic = _per_target(2 * rank - 2 * log_likelihood)
    summary.bic = _per_target(np.log(observations) * rank - 2 * log_likelihood)
    dispersion = likelihood.dispersion(deviance, sums.extras, freedom) if freedom and freedom > 0 else None
    if dispersion is not None:
        summary.dispersion = _per_target(dispersion)
        if not (likelihood.estimates_variance or summary.robust) and dispersion.max() > 1.5:
            summary.notes.append(
                f"The counts vary {dispersion.max():,.1f} times as much as Poisson's would, so the classical "
                "errors and p-values are too small. Use robust=True, or --robust."
            )
    if terms and not summary.robust:  # this test, unlike the sandwich, trusts the model's variance
        gain = (likelihood.deviance_per_loss * sums.null - deviance).clip(0)
        if likelihood.estimates_variance:
            gain = gain / terms / dispersion
        chance = (
            special.fdtrc(terms, freedom, gain)
            if likelihood.estimates_variance
            else special.chdtrc(terms, gain)
        )
        summary.model_statistic, summary.model_p_value = _per_target(gain), _per_target(chance)
