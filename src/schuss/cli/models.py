"""From the options of `fit` and `compare` to their rows, their estimator and its parameters."""

from argparse import Namespace
from collections import defaultdict
from itertools import product
from typing import Any

from schuss.cli.arguments import PARAMETERS, did_you_mean, number_or_word
from schuss.cli.console import Display, say
from schuss.cli.files import scan_of
from schuss.data.notes import listed, quoted
from schuss.families import families
from schuss.parameters import check_parameters, is_auto, seed_from
from schuss.rules import as_rule

_MOST_GUESSED_CLASSES = 1000


def open_table(options: Namespace, display: Display) -> Any:
    """The files as a scan. What can be refused before they are read, is."""
    known = families()
    if options.family is not None and options.family.lower() not in known:
        raise ValueError(
            f"Unknown family {options.family!r}.{did_you_mean(options.family, list(known))} "
            f"Choose from {', '.join(sorted(known))}."
        )
    if options.exposure and (options.family or "poisson").lower() != "poisson":
        raise ValueError("--exposure multiplies an expected count, so it needs --family poisson.")
    for name in PARAMETERS.keys() - {"class_weight"}:
        for value in getattr(options, name):
            check_parameters(known["linear"](**{name: value}))
    names = "target", "ignore", "categorical", "weight", "exposure"
    return scan_of(options, display, **{name: getattr(options, name) for name in names})


def estimator_for(options: Namespace, table: Any) -> Any:
    """A new estimator of the family that was named, or that the target suggests."""
    target, family = table.target, options.family
    if family is None:
        if options.exposure:
            family, reason = "poisson", "there is an exposure"
        elif target.is_labels:
            family, reason = (
                "logistic",
                "the target is text" if target.is_text else "the target has two values",
            )
        else:
            family, reason = "linear", "the target is a number"
        say(f"note: The family is {family}, since {reason}. --family sets another.")
    kind = families()[family.lower()]
    if kind._loss_kind.labelled:
        _check_classes(target, guessed=options.family is None)
    return kind(fit_intercept=not options.no_intercept, shuffle=not options.no_shuffle, n_jobs=options.n_jobs)


def _check_classes(target: Any, guessed: bool) -> None:
    classes = len(target.classes())
    if classes == 1:
        raise ValueError(
            f"The target is {quoted(str(target.classes()[0]))} in every row, so there is nothing to predict."
        )
    found = f"The target has {classes:,} distinct values in {target.rows:,} rows"
    suspect = "an identifier" if target.is_text else "a measurement, or an identifier"
    if classes > max(20, target.rows / 2):
        raise ValueError(f"{found}, too many for classes. Is it {suspect}?")
    if guessed and classes > _MOST_GUESSED_CLASSES:
        raise ValueError(f"{found}. Is it {suspect}? If they are classes, say --family logistic.")


def split(options: Namespace, table: Any, model: Any) -> tuple[Any, Any]:
    """The rows to fit, and those that `--holdout` keeps out or None."""
    if options.holdout is None:
        return table, None
    parts = table.split(options.holdout, seed_from([*options.random_state, 0][0]))
    advice = "Try another share or --random-state."
    try:
        fitted, held = (part.target for part in parts)
    except ValueError:
        raise ValueError(f"--holdout {options.holdout} leaves no rows on one side. {advice}") from None
    if model._loss_kind.labelled and (lost := set(held.classes().tolist()) - set(fitted.classes().tolist())):
        raise ValueError(f"--holdout took every row of the class {listed(map(str, sorted(lost)))}. {advice}")
    return parts


def parameter_grid(options: Namespace, table: Any, model: Any) -> dict[str, list[Any]]:
    """Each parameter that was given, with its values. A rule's own settings are part of `optimizer`."""
    given = defaultdict(list, {name: list(getattr(options, name)) for name in PARAMETERS})
    for name, value in options.set:
        given[name].append(value)
    known = model.get_params()
    grid = {name: values for name, values in given.items() if values and name in known}
    others = {name: values for name, values in given.items() if values and name not in known}
    if "class_weight" in others:
        raise ValueError("--class-weight needs --family logistic.")
    if "class_weight" in grid:
        grid["class_weight"] = [_class_weight(value, table) for value in grid["class_weight"]]
    if others:
        grid["optimizer"] = _rules(grid.get("optimizer", ["auto"]), others, list(known))
    return grid


def _rules(names: list[Any], settings: dict[str, list[Any]], parameters: list[str]) -> list[Any]:
    """Each named rule with every combination of the settings that it has."""
    rules, known = [], []
    for name in names:
        if is_auto(name):
            rules.append(name)
            continue
        kind = type(as_rule(name))
        known += kind.setting_names()
        own = {key: values for key, values in settings.items() if key in kind.setting_names()}
        rules += [kind(**dict(zip(own, values, strict=True))) for values in product(*own.values())]
    for name in settings:
        if name not in known:
            raise ValueError(
                f"Neither this family nor its optimizer has a parameter {quoted(name)}."
                + did_you_mean(name, known + parameters)
            )
    return rules


def _class_weight(text: Any, table: Any) -> Any:
    if text in (None, "balanced"):
        return text
    labels, weights = {str(label): label for label in table.target.classes().tolist()}, {}
    for pair in str(text).split(","):
        label, _, weight = (part.strip() for part in pair.rpartition("="))
        if label not in labels or not isinstance(number_or_word(weight), int | float):
            raise ValueError(
                f"--class-weight takes 'balanced', or LABEL=WEIGHT for labels among {listed(labels)}, "
                f"but has {quoted(pair)}."
            )
        weights[labels[label]] = number_or_word(weight)
    return weights
