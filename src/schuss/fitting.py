"""How every estimator is fitted: its parameters, the objective that they define, and its solver."""

import inspect
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from schuss.aliases import Array
from schuss.data.inputs import Dataset, Schema
from schuss.data.sources import Source
from schuss.fitted import FittedModel
from schuss.kernels import threads
from schuss.limits import MAX_COEFFICIENTS
from schuss.objective import Objective
from schuss.parameters import check_parameters, is_auto, rule_for, seed_from
from schuss.penalties import Penalty
from schuss.solvers.automatic import automatic
from schuss.solvers.descent import Descent, DescentState, Settings
from schuss.solvers.driver import Run, Solver, drive, progress_bar
from schuss.solvers.newton import DEFAULT_TOL


class Checkpointer(Protocol):
    """Somewhere to keep a fit's progress; see `schuss.Checkpoint`."""

    def resume(
        self, model: "LinearModel", X: Any, dataset: Dataset, validation: Any, held_out: Dataset | None
    ) -> Run | None:
        """The saved part of this very fit, if there is one."""

    def save(self, run: Run) -> None:
        """Called between epochs, for as long as the fit goes on."""


class LinearModel(FittedModel):
    """A model with scores z = Xw + b that minimises mean loss + l2/2 · ‖w‖² + l1 · ‖w‖₁.

    Parameters
    ----------
    optimizer : "auto", a rule's name, or a Rule
        "auto" reaches the optimum by the fastest means. The rules are "gd", "sgd", "momentum",
        "nesterov", "rmsprop", "adam" and "adagrad".
    learning_rate : float or None
        A number runs the textbook rule on the features as they are, from zero. None standardises
        implicitly, and chooses and adapts the rate. "auto" has no rate.
    schedule : None, "constant", "inverse", "cosine", "plateau" or a function
        A function maps the epoch, counted from 0, to a factor on the rate.
    batch_size : int
        Rows for each update. "gd" uses all.
    max_epochs, max_updates : int or None
        The fit stops after this many epochs or, for a rule, updates. For `max_epochs`, None is 1,000; or
        10,000 where an epoch is one step that Schuss chooses ("auto", "gd") and there is a `tol`.
    tol : float, "auto" or None
        Stop once the objective is within this share of its least value. "auto" is 1e-6 for the "auto"
        optimizer, 1e-4 for "gd" and 1e-3 for minibatch rules. None runs every epoch.
    l2, l1 : float, or one for each term
        The penalties. The intercept has none.
    fit_intercept, shuffle, warm_start : bool
        `shuffle` reorders the rows in every epoch; `warm_start` begins at the last fit's coefficients.
    random_state : int, generator or None
        The same seed, data and thread count give the same bits.
    n_jobs : int or None
        Threads to use; None means all usable cores.
    verbose : bool
        Show a progress bar on standard error.

    Attributes
    ----------
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn. For a table there is one coefficient for each of `terms_`.
    history_ : History
        The loss and score after each epoch, and how the fit ended.
    method_ : str
        The rule's name, or the method that "auto" chose.
    """

    def __init__(
        self,
        optimizer: Any = "auto",
        *,
        learning_rate: float | None = None,
        schedule: Any = None,
        batch_size: int = 32,
        max_epochs: int | None = None,
        max_updates: int | None = None,
        tol: float | str | None = "auto",
        l2: Any = 0.0,
        l1: Any = 0.0,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.max_updates = max_updates
        self.tol = tol
        self.l2 = l2
        self.l1 = l1
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        validation: Any = None,
        checkpoint: Checkpointer | None = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the model stays as it was.

        `offset` is added to the scores. `validation` is (X, y), (X, y, sample_weight) or
        (X, y, sample_weight, offset), or a scan: the fit stops when its loss has not improved for 10
        epochs, and keeps the best epoch.
        """
        check_parameters(self)
        with ExitStack() as stack:
            stack.enter_context(threads.using(self.n_jobs))
            dataset = stack.enter_context(self._open(X, y, sample_weight, offset))
            held_out = None
            if validation is not None:
                held_out = stack.enter_context(self._open_validation(validation, dataset.schema))
            earlier = checkpoint.resume(self, X, dataset, validation, held_out) if checkpoint else None
            run = self._fit_dataset(dataset, held_out, earlier, [checkpoint.save] if checkpoint else [])
        status = run.history.status
        if status in ("oscillating", "separable") or (status == "max_epochs" and self.tol is not None):
            warnings.warn(run.history.message, ConvergenceWarning, stacklevel=2)
        self._adopt(run, dataset.schema)
        return self

    def _fit_dataset(
        self,
        dataset: Dataset,
        validation: Dataset | None = None,
        earlier: Run | None = None,
        observers: Sequence[Callable[[Run], None]] = (),
    ) -> Run:
        """A whole fit on rows that are already open. It warns of nothing, and changes nothing."""
        began, objective = time.perf_counter(), self._objective(dataset)
        self._check_targets(objective, dataset.schema)
        start = self._warm_theta(dataset.schema, objective.shape)
        solver: Solver
        if is_auto(self.optimizer):
            start = earlier.theta if earlier else start
            solver = automatic(objective, start, self._tol(DEFAULT_TOL), gradual=validation is not None)
        else:
            solver = Descent(objective, self._settings(), start, earlier.state if earlier else None)
        held_out = None
        if validation is not None:
            held_out = objective.over(self._weighted(validation), Penalty())
            held_out.refuse_bad_values()
        limit = self._epoch_limit
        to_end = partial(drive, solver, objective, limit, held_out, earlier=earlier, began=began)
        if self.verbose:
            with progress_bar(limit) as show:
                show(run := to_end(observers=[*observers, show]))
        else:
            run = to_end(observers=observers)
        if objective.loss.coupled and is_auto(self.optimizer):
            # Softmax leaves a shift of all intercepts open, which should not depend on the solver's path.
            run.theta[:, -1] -= run.theta[:, -1].mean()
        return run

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, classes: Array | None = None
    ) -> Self:
        check_parameters(self)
        fitted = self.__sklearn_is_fitted__()
        with (
            threads.using(self.n_jobs),
            self._open(X, y, sample_weight, offset, self._schema if fitted else None, classes) as dataset,
        ):
            objective, settings = self._objective(dataset), self._settings(limited=False)
            start = state = None
            if fitted:
                start = self._theta
                if objective.shape != start.shape:
                    raise ValueError(f"y has {objective.outputs} targets, but the model has {len(start)}.")
                state = self._state_for(settings, start)
            run = drive(Descent(objective, settings, start, state, new_rows=True), objective, 1)
        if fitted:
            self.history_.continue_with(run.history)
            run.history = self.history_
        self._adopt(run, dataset.schema)
        return self

    def _state_for(self, settings: Settings, theta: Array) -> DescentState | None:
        """The last run's state, if it was this rule's and still matches the coefficients."""
        state = self._state
        same_rule = state is not None and self.method_ == type(settings.rule).__name__.lower()
        if state is None or not same_rule or (state.moments is None) != (settings.learning_rate is not None):
            return None
        return state if np.array_equal(state.position.theta, theta) else None

    def _open_validation(self, validation: Any, schema: Schema) -> Any:
        parts = tuple(validation) if isinstance(validation, tuple | list) else (validation,)
        if not 1 <= len(parts) <= 4:
            raise ValueError("validation must be (X, y), optionally followed by sample_weight and offset.")
        X, y, weight, offset = (*parts, None, None, None)[:4]
        return self._open(X, y, weight, offset, schema)

    def _objective(self, dataset: Dataset) -> Objective:
        """What this estimator minimises on these rows."""
        source, loss = self._weighted(dataset), self._loss(dataset.schema)
        classes = dataset.schema.classes
        outputs = source.targets if classes is None else len(classes) if loss.coupled else 1
        if outputs * source.columns > MAX_COEFFICIENTS:
            raise ValueError(
                f"{outputs:,} outputs of {source.columns:,} terms each exceed the limit of "
                f"{MAX_COEFFICIENTS:,} coefficients."
            )
        penalty = Penalty.checked(self.l2, self.l1, source.columns)
        return Objective(source, loss, penalty, outputs, bool(self.fit_intercept))

    def _weighted(self, dataset: Dataset) -> Source:
        return dataset.source

    def _check_targets(self, objective: Objective, schema: Schema) -> None:
        """Refuse targets from which a whole fit can learn nothing."""

    @property
    def _epoch_limit(self) -> int:
        if self.max_epochs is not None:
            return int(self.max_epochs)
        one_step = is_auto(self.optimizer) or (rule_for(self.optimizer).full_batch and not self.learning_rate)
        return 10_000 if one_step and self.tol is not None else 1000

    def _tol(self, default: float) -> Any:
        return default if is_auto(self.tol) else self.tol

    def _settings(self, limited: bool = True) -> Settings:
        rule = rule_for(self.optimizer)
        return Settings(
            rule,
            None if self.learning_rate is None else float(self.learning_rate),
            self.schedule,
            int(self.batch_size),
            self._epoch_limit,
            self.max_updates if limited else None,
            self._tol(1e-4 if rule.full_batch else 1e-3),
            seed_from(self.random_state) if self.shuffle and not rule.full_batch else None,
        )

    def _warm_theta(self, schema: Schema, shape: tuple[int, int]) -> Array | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        theta = self._theta
        if theta.shape != shape:
            raise ValueError(
                f"warm_start needs the last fit's shape, {theta.shape[0]} outputs of "
                f"{theta.shape[1] - 1} terms, but this data has {shape[0]} of {shape[1] - 1}."
            )
        theta[:, -1] *= self.fit_intercept
        return theta

    def summary(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None, **options: Any
    ) -> Any:
        """Estimates with standard errors, tests and intervals, given the rows that were fitted.

        The options are those of `schuss.inference.summarise`.
        """
        from schuss.inference import summarise

        return summarise(self, X, y, sample_weight, offset=offset, **options)


Init = TypeVar("Init", bound=Callable[..., None])


def with_shared_parameters(init: Init) -> Init:
    """Spell out `LinearModel`'s parameters in the signature of a subclass's `__init__(..., **shared)`.

    scikit-learn reads an estimator's parameters from that signature, and so does `help`.
    """
    own = inspect.signature(init)
    named = {name: each for name, each in own.parameters.items() if each.kind != each.VAR_KEYWORD}
    merged = {**inspect.signature(LinearModel.__init__).parameters, **named}
    init.__signature__ = own.replace(parameters=list(merged.values()))  # type: ignore[attr-defined]
    return init
