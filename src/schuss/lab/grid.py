"""From models and lists of settings to the runs of a comparison, all checked before any starts."""

import copy
import difflib
import itertools
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from schuss.fitting import LinearModel
from schuss.formula import Formula
from schuss.parameters import check_parameters, is_auto, seed_from

MAX_RUNS = 100_000
PENALTIES = ("l1", "l2")
_FOR_RULES = ("learning_rate", "schedule", "batch_size", "max_updates", "shuffle")


@dataclass(frozen=True)
class Plan:
    """One run: an estimator that is ready to fit, and the settings that tell it from the others."""

    model: LinearModel
    settings: dict[str, Any]
    label: str


@dataclass(frozen=True)
class Grid:
    """The runs in grid order, and their numbers in chains, where each fit starts from the one before."""

    plans: list[Plan]
    chains: list[list[int]]
    varied: list[str]


def plan_runs(models: Any, given: Mapping[str, Any]) -> Grid:
    """Every model with every combination of settings. The last setting changes fastest."""
    named = _named(models)
    axes = {name: _values(name, values) for name, values in given.items()}
    for _, model in named:
        _check_names(model, axes)
    count = len(named) * math.prod(map(len, axes.values()))
    if count > MAX_RUNS:
        raise ValueError(f"The grid has {count:,} runs, and the limit is {MAX_RUNS:,}.")
    if not isinstance(models, LinearModel):
        axes = {"model": [name for name, _ in named], **axes}
    varied = [name for name, values in axes.items() if len(values) > 1]
    bases, plans = _seeded_copies(named), []
    for combination in itertools.product(*axes.values()):
        settings = dict(zip(axes, combination, strict=True))
        model = with_settings(bases[settings.get("model", "")], **{name: settings[name] for name in given})
        check_parameters(model)
        plans.append(Plan(model, settings, _label(settings, varied or list(axes)) or names_of([model])[0]))
    idle = [name for name in varied if name in _FOR_RULES]
    if idle and all(is_auto(plan.model.optimizer) for plan in plans):
        message = (
            f'optimizer="auto" ignores {idle[0]}, so its runs will not differ. Name a rule, such as "sgd".'
        )
        warnings.warn(message, stacklevel=3)
    return Grid(plans, _chains(axes), varied)


def with_settings(model: LinearModel, **settings: Any) -> LinearModel:
    """A changed copy, made far faster than by `clone`."""
    changed = copy.copy(model)
    for name, value in settings.items():
        setattr(changed, name, value)
    return changed


def exact_twin(model: LinearModel) -> LinearModel:
    """A copy that finds the optimum of the model's objective."""
    return with_settings(model, optimizer="auto", tol=1e-10, max_epochs=None, warm_start=False, verbose=False)


def loss_of(model: LinearModel) -> tuple[Any, ...]:
    """The kind of loss and its settings. Losses that differ in either are on different scales."""
    return model._loss_kind, *(getattr(model, name) for name in model._loss_kind.setting_names())


def _named(models: Any) -> list[tuple[str, LinearModel]]:
    if isinstance(models, LinearModel):
        return [("", models)]
    items = models.items() if isinstance(models, Mapping) else models
    named = []
    for item in items if isinstance(items, Iterable) else [items]:
        name, model = item if isinstance(item, tuple) and len(item) == 2 else (None, item)
        if not isinstance(model, LinearModel):
            raise ValueError(
                f"compare takes Schuss estimators, such as LogisticRegression(), but was given {model!r}."
            )
        named.append((name, model))
    if not named:
        raise ValueError("models is empty: there is nothing to compare.")
    given, models = zip(*named, strict=True)
    names = [made if name is None else str(name) for name, made in zip(given, names_of(models), strict=True)]
    return list(zip(distinct(names), models, strict=True))


def distinct(names: Sequence[str]) -> list[str]:
    """The names, each with its place in the list if any is repeated."""
    if len(set(names)) == len(names):
        return list(names)
    return [f"{place}: {name}" for place, name in enumerate(names)]


def _values(name: str, given: Any) -> list[Any]:
    several = np.iterable(given) and not isinstance(given, str | Mapping)
    values = list(given) if several else [given]
    if not values:
        raise ValueError(f"The grid for {name} is empty. Give it at least one value.")
    return [value.item() if getattr(value, "ndim", None) == 0 else value for value in values]


def _check_names(model: LinearModel, names: Iterable[str]) -> None:
    known = list(model.get_params(deep=False))
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(known)}."
            raise ValueError(f"{type(model).__name__} has no parameter {name!r}. {hint}")


def _seeded_copies(named: list[tuple[str, LinearModel]]) -> dict[str, LinearModel]:
    """Unfitted copies that keep a warm start. Those with no fixed seed share one that is drawn now."""
    copies, drawn = {}, None
    for name, model in named:
        copies[name] = fresh = clone(model)
        if model.warm_start and hasattr(model, "coef_"):
            fresh.coef_, fresh.intercept_ = model.coef_, model.intercept_
        if not isinstance(model.random_state, Real):
            fresh.random_state = drawn = seed_from(model.random_state) if drawn is None else drawn
    return copies


def _chains(axes: dict[str, list[Any]]) -> list[list[int]]:
    """A sweep of a penalty runs from the strongest to the weakest; any other run stands alone."""
    numbers = np.arange(math.prod(map(len, axes.values())))
    swept = swept_penalty(axes)
    if swept is None or not all(axes.get("warm_start", ())):
        return numbers[:, None].tolist()
    table = np.moveaxis(numbers.reshape([len(v) for v in axes.values()]), list(axes).index(swept), -1)
    return table.reshape(-1, len(axes[swept]))[:, np.argsort(axes[swept], kind="stable")[::-1]].tolist()


def swept_penalty(axes: Mapping[str, Sequence[Any]]) -> str | None:
    """The penalty with the most values, if one runs through several plain numbers."""
    counts = {
        name: len(set(axes[name]))
        for name in PENALTIES
        if name in axes and all(isinstance(value, Real) for value in axes[name])
    }
    return max(counts, key=counts.__getitem__) if max(counts.values(), default=0) > 1 else None


def _label(settings: dict[str, Any], names: list[str]) -> str:
    short = {"model": "", "optimizer": "", "learning_rate": "rate ", "batch_size": "batch "}
    return ", ".join(short.get(name, f"{name} ") + spelled(settings[name]) for name in names)


def names_of(models: Sequence[LinearModel]) -> list[str]:
    """Names for models that were given none: the settings in which they differ, or else the optimizer."""
    settings = [{"model": type(m).__name__, "optimizer": None, **m.get_params(deep=False)} for m in models]
    shared = [name for name in settings[0] if all(name in each for each in settings)]
    differing = [name for name in shared if len({spelled(each[name]) for each in settings}) > 1]
    return [
        _label(each, [name for name in differing if each[name] is not None] or ["optimizer"])
        for each in settings
    ]


def spelled(value: Any) -> str:
    """A setting in few characters."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, Formula):
        changed = (f"{k}={v!r}" for k, v in value.settings.items() if v != getattr(type(value), k, None))
        return f"{type(value).__name__}({', '.join(changed)})"
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(spelled, value[:4]))}{', …' * (len(value) > 4)}]"
    return str(getattr(value, "__name__", value))
