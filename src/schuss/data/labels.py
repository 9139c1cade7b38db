"""Class labels of any type, and their numbers."""

import numpy as np

from schuss.aliases import Array
from schuss.limits import MAX_CLASSES


def number_labels(labels: Array, classes: Array | None = None) -> tuple[Array, Array]:
    """The classes (found and sorted, unless given), and each label's place among them as a float."""
    found, numbers = _distinct(labels)
    if classes is None:
        check_classes(found)
        return found, numbers
    places = {label: place for place, label in enumerate(classes.tolist())}
    known = np.array([places.get(label, -1) for label in found.tolist()], dtype=float)
    numbers = known[numbers.astype(np.intp)]
    if known.min() < 0:
        row = int(numbers.argmin())
        raise ValueError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r} at row {row}, "
            f"which is not among the model's classes {classes.tolist()[:20]}."
        )
    return classes, numbers


def check_classes(classes: Array) -> None:
    """Refuse a target that is a measurement or an identifier."""
    if classes.dtype.kind == "f" and len(classes) > 2 and (classes != np.round(classes)).any():
        example = classes[classes != np.round(classes)][0]
        raise ValueError(
            f"Unknown label type: y is continuous, with values such as {example}. "
            "Use LinearRegression for a number, or give the classes as text."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Is it an identifier?"
        )


def _distinct(labels: Array) -> tuple[Array, Array]:
    if labels.dtype.kind in "biuf":
        return _distinct_numbers(labels)
    if labels.dtype.kind != "O":
        found, numbers = np.unique(labels, return_inverse=True)
        return found, numbers.astype(float)
    import pandas as pd

    numbers, found = pd.factorize(labels)  # hashing, where sorting every Python object would be slow
    if numbers.min() < 0:
        raise ValueError(f"y has a missing label (None or NaN) at row {numbers.argmin()}.")
    try:
        order = np.argsort(found)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in found}))
        raise ValueError(f"Unknown label type: y mixes {kinds}, which cannot be sorted.") from None
    if not isinstance(found[0], str):  # numbers held as objects
        found = np.array(found.tolist()) if np.isscalar(found[0]) else found
    return found[order], np.argsort(order).astype(float)[numbers]


def _distinct_numbers(labels: Array) -> tuple[Array, Array]:
    """Two values or small whole numbers, the usual cases, need no sort."""
    ends = np.array([labels.min(), labels.max()])
    low, high = ends.tolist()
    if not np.isfinite(high - low):
        row = int(np.isfinite(labels).argmin())
        raise ValueError(f"y contains {'NaN' if np.isnan(labels[row]) else 'infinity'} at row {row}.")
    whole = labels.dtype.kind != "f"
    if low != high:
        is_high = labels == ends[1]
        if (whole and high - low == 1) or (is_high | (labels == ends[0])).all():
            return ends, is_high.astype(float)
    if whole and low >= 0 and high <= MAX_CLASSES:
        present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(labels.dtype), (present.cumsum() - 1.0)[labels.astype(np.intp)]
    found, numbers = np.unique(labels, return_inverse=True)
    return found, numbers.astype(float)
