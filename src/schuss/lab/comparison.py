"""`schuss.compare`: many fits on rows that are opened once."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from schuss.data.datasets import Dataset
from schuss.data.sources import MemorySource
from schuss.fitting import LinearModel
from schuss.kernels import threads
from schuss.lab.folds import Fold, check_folds, split_rows
from schuss.lab.grid import Grid, exact_twin, loss_of, plan_runs, with_settings
from schuss.lab.results import MOST_DRAWN_ROWS, Comparison, Outcome
from schuss.lab.running import Runner, held_out_objective, measure, suits_threads
from schuss.parameters import check_parameters, is_auto
from schuss.penalties import Penalty
from schuss.solvers.driver import Run

# A run is near the optimum when its loss is within this share of the least.
NEAR = 0.01


def compare(
    models: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    validation: Any = None,
    cv: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    progress: Callable[[int, int], Any] | None = None,
    **grid: Any,
) -> Comparison:
    """Fit a model with every combination of settings, from the same start and seed, and tabulate the runs.

    A run that diverges or oscillates is a row with its diagnosis. The models given are not changed.

    Parameters
    ----------
    models : an estimator, a dict from name to estimator, or a list of estimators or (name, estimator)
    X, y, sample_weight, offset : as for `fit`
    validation : as for `fit`, but it only ranks the runs, and stops none early
    cv : a number of folds, a scikit-learn splitter, or (train, test) row numbers
        Ranks the runs by their mean loss on the held-out folds. Each is also fitted on all rows.
    groups : each row's group, for a splitter such as `GroupKFold`
    n_jobs : threads in all. The default is the first model's.
    progress : called with the fits done and the fits in all
    **grid : for any parameter of the estimators, a list of values, or one value for all runs
        A sweep of `l2` or `l1` goes from the strongest to the weakest, and starts each fit from the
        last, unless `warm_start=False` is among the settings.
    """
    if validation is not None and cv is not None:
        raise ValueError("Give validation or cv, not both.")
    if groups is not None and not hasattr(cv, "split"):
        raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold(5).")
    if cv is not None:
        check_folds(cv)
    planned = plan_runs(models, grid)
    first = planned.plans[0].model
    n_jobs = first.n_jobs if n_jobs is None else n_jobs
    check_parameters(with_settings(first, n_jobs=n_jobs))
    with ExitStack() as stack:
        stack.enter_context(threads.using(n_jobs))
        study = _Study(planned, stack, (X, y, sample_weight, offset), validation)
        study.fit(cv, groups, n_jobs, progress)
        return study.result(getattr(y, "name", None))


def _reading(model: LinearModel) -> tuple[bool, bool]:
    """What the encoded rows depend on."""
    return model._loss_kind.labelled, bool(model.fit_intercept)


def _problem(model: LinearModel) -> tuple[Any, ...]:
    """What the objective depends on. Runs that agree in it share their optimum."""
    penalties = (np.asarray(strength, float).tobytes() for strength in (model.l1, model.l2))
    return loss_of(model), _reading(model), repr(getattr(model, "class_weight", None)), *penalties


def _is_exact(model: LinearModel, run: Run) -> bool:
    precise = model.tol is None or is_auto(model.tol)
    return is_auto(model.optimizer) and precise and run.history.status in ("converged", "separable")


class _Study:
    """The open rows of one comparison, and what its fits have found so far."""

    def __init__(self, grid: Grid, stack: ExitStack, data: tuple[Any, ...], validation: Any) -> None:
        self.grid, self.models = grid, [plan.model for plan in grid.plans]
        self.datasets: dict[Any, Dataset] = {}
        self.validations: dict[Any, Dataset] = {}
        for model in self.models:
            if (key := _reading(model)) not in self.datasets:
                self.datasets[key] = dataset = stack.enter_context(model._open(*data))
                if validation is not None:
                    self.validations[key] = stack.enter_context(
                        model._open_validation(validation, dataset.schema)
                    )
                    model._objective(self.validations[key]).refuse_bad_values()
            Penalty.checked(model.l2, model.l1, self._dataset(model).source.columns)
        self.runs: dict[int, Run] = {}
        self.exact: dict[Any, Run] = {}
        self.held_out = np.empty((len(self.models), 0, 2))  # each run's loss and score on each fold

    def _dataset(self, model: LinearModel) -> Dataset:
        return self.datasets[_reading(model)]

    def fit(self, cv: Any, groups: Any, n_jobs: int | None, progress: Any) -> None:
        """Every run on all rows and on every fold, and then the optima that no run has found."""
        first = self._dataset(self.models[0])
        spans, splits = ({}, []) if cv is None else split_rows(cv, first, groups)
        self.held_out = np.empty((len(self.models), len(splits) or int(bool(self.validations)), 2))
        self.runner = runner = Runner(n_jobs, len(self.models) * (1 + len(splits)), progress)
        runner.warm_up((model, self._dataset(model)) for model in self.models)
        side_by_side = suits_threads(self.models, first)
        if splits:  # a bad value is to be named by its place among all rows, and not in a fold
            self.models[0]._objective(first).refuse_bad_values()
        jobs: list[Callable[[], None]] = [partial(self._fit_all_rows, chain) for chain in self.grid.chains]
        for number, split in enumerate(splits):
            jobs += self._fold_jobs({key: Fold(number, d, spans, split) for key, d in self.datasets.items()})
        runner.run_all(jobs, side_by_side)
        unsolved = {}
        for number, model in enumerate(self.models):
            if _is_exact(model, self.runs[number]):
                self.exact[_problem(model)] = self.runs[number]
            else:
                unsolved[_problem(model)] = model
        jobs = [partial(self._solve, model) for key, model in unsolved.items() if key not in self.exact]
        runner.run_all(jobs, side_by_side)

    def _fold_jobs(self, folds: dict[Any, Fold]) -> list[Callable[[], None]]:
        return [
            partial(self._fit_fold, chain, folds[_reading(self.models[chain[0]])])
            for chain in self.grid.chains
        ]

    def _fit_all_rows(self, chain: list[int]) -> None:
        models = [self.models[number] for number in chain]
        runs = self.runner.fit_chain(models, dataset := self._dataset(models[0]))
        self.runs.update(zip(chain, runs, strict=True))
        if validation := self.validations.get(_reading(models[0])):
            objective = held_out_objective(models[0], validation, models[0]._objective(dataset).outputs)
            self.held_out[chain, 0] = measure(objective, [run.theta for run in runs])
            for history in (run.history for run in runs):
                history.extend(validation_loss=measure(objective, history.coefficients)[:, 0].tolist())

    def _fit_fold(self, chain: list[int], fold: Fold) -> None:
        models, (training, held) = [self.models[number] for number in chain], fold.open()
        try:
            thetas = [run.theta for run in self.runner.fit_chain(models, training)]
            objective = held_out_objective(models[0], held, models[0]._objective(held).outputs)
        except ValueError as error:
            raise ValueError(f"In fold {fold.number + 1} of cv: {error}") from None
        self.held_out[chain, fold.number] = measure(objective, thetas)

    def _solve(self, model: LinearModel) -> None:
        self.exact[_problem(model)] = self.runner.fit(exact_twin(model), self._dataset(model))

    def result(self, target: Any) -> Comparison:
        """The runs as fitted models, each with its distance from the optimum."""
        problems = [_problem(model) for model in self.models]
        least = {key: run.history.series["loss"][-1] for key, run in self.exact.items()}
        for number, key in enumerate(problems):
            least[key] = min(least[key], *self.runs[number].history.series["loss"])
        outcomes, baselines = [], {}
        for number, (plan, key) in enumerate(zip(self.grid.plans, problems, strict=True)):
            model, run, dataset = plan.model, self.runs[number], self._dataset(plan.model)
            if key[:3] not in baselines:
                objective = model._objective(dataset)
                baselines[key[:3]] = measure(objective, [objective.null_model()])[0, 0]
            ending = self.exact[key].history
            separated = ending.status == "separable" and ending.series["score"][-1] == 1
            optimum, baseline = 0.0 if separated else least[key], baselines[key[:3]]
            # Nothing is within a share of zero, so a perfect fit is judged against the constant model.
            margin = NEAR * (optimum if optimum > 1e-12 * baseline else baseline)
            if run.theta.size:
                model._adopt(run, dataset.schema)
            else:
                if hasattr(model, "coef_"):  # its warm start
                    del model.coef_, model.intercept_
                model.history_ = run.history
            outcomes.append(Outcome(plan, optimum, optimum + margin, self.held_out[number]))
        first = self._dataset(self.models[0])
        kind = "validation" if self.validations else "cv" if self.held_out.size else None
        return Comparison(outcomes, self.grid.varied, kind, first.source.rows, _sample(first, target))


def _sample(dataset: Dataset, target: Any) -> Dataset:
    """A copy of a few rows to draw. It outlives the open data."""
    source = dataset.source
    rows = min(MOST_DRAWN_ROWS, max(100, 200_000 * source.rows // max(source.entries, 1)))
    schema = replace(dataset.schema, target=dataset.schema.target or target)
    return replace(dataset, source=MemorySource([source.sample(rows)]), schema=schema)
