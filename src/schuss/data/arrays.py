"""Dense and sparse arrays from the user, checked and made into a block without a needless copy."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from schuss.aliases import Array, Matrix
from schuss.data.blocks import Block
from schuss.limits import MAX_TERMS

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def as_matrix(X: Any) -> Matrix:
    """X as a block holds it. Its values are checked later, by the first pass that reads them."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        matrix = X
    elif sp.issparse(X):
        return _as_csr(X)
    else:
        from sklearn.utils import check_array

        if np.ma.is_masked(X):
            X = X.astype(float).filled(np.nan)
        matrix = np.asarray(check_array(X, ensure_all_finite=False, input_name="X"))
    if matrix.dtype not in _FLOATS:
        return matrix.astype(_float_for(matrix.dtype))
    return matrix if matrix.flags.forc and matrix.flags.aligned else matrix.copy()


def _float_for(dtype: np.dtype) -> type:
    """The smallest float that holds every value of this type, if one does."""
    return np.float32 if dtype.itemsize <= 2 else np.float64


def _as_csr(X: Any) -> Matrix:
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}. Complex data not supported.")
    if X.shape[1] > MAX_TERMS:
        raise ValueError(f"X has {X.shape[1]:,} columns, and the limit is {MAX_TERMS:,}.")
    # SciPy's own conversions trust the indices, so they are checked first.
    if X.format in ("csr", "csc"):
        _check_compressed(X)
    elif X.format == "coo":
        X = sp.coo_array((X.data, X.coords), shape=X.shape)
    elif X.format == "bsr":
        X.check_format(full_check=True)
    X = X.tocsr()
    if X.dtype in _FLOATS and X.indptr.dtype == X.indices.dtype and X.data.flags.c_contiguous:
        return X
    data = np.ascontiguousarray(X.data, X.dtype if X.dtype in _FLOATS else _float_for(X.dtype))
    return sp.csr_array((data, X.indices, X.indptr), shape=X.shape)


def _check_compressed(X: Any) -> None:
    names = ("row", "column") if X.format == "csr" else ("column", "row")
    lines, length = X.shape if X.format == "csr" else X.shape[::-1]
    starts, stored = X.indptr, min(len(X.indices), len(X.data))
    if len(starts) != lines + 1 or starts[0] != 0 or starts[-1] > stored or (starts[1:] < starts[:-1]).any():
        raise ValueError(f"Sparse X is damaged: indptr must rise from 0 to {stored} in {lines} steps.")
    indices = X.indices[: starts[-1]]
    unsigned = indices.view(f"u{indices.itemsize}")  # a negative index is then too large
    if len(indices) and unsigned.max() >= length:
        place = int((unsigned >= length).argmax())
        line = int(np.searchsorted(starts, place, side="right")) - 1
        raise ValueError(
            f"Sparse X has the {names[1]} index {indices[place]} in {names[0]} {line}, "
            f"out of range for {length} {names[1]}s."
        )


def check_finite(X: Matrix, first_row: int = 0) -> None:
    """Raise a ValueError that names the first NaN or infinity in X, if it has one."""
    step = max(1, 1_000_000 // X.shape[1]) if isinstance(X, np.ndarray) else X.shape[0]
    for start in range(0, X.shape[0], step):
        part = X[start : start + step]
        finite = np.isfinite(part.data if sp.issparse(part) else part)
        if finite.all():
            continue
        place = int(finite.argmin())
        if sp.issparse(part):
            row, column = int(np.searchsorted(part.indptr, place, side="right")) - 1, part.indices[place]
        else:
            row, column = divmod(place, X.shape[1])
        value = _name_of(part[row, column])
        raise ValueError(f"X contains {value} at row {first_row + start + row}, column {column}.")


def _name_of(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity"


def per_row(values: Any, name: str, rows: int, first_row: int = 0) -> Array:
    """One or several finite numbers for each row, as a (numbers, rows) float64 array."""
    array = np.asarray(values.toarray() if sp.issparse(values) else values)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} must hold real numbers. Complex data not supported.")
    check_length(array, name, rows)
    try:
        array = np.ascontiguousarray(array.reshape(rows, -1).T, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    finite = np.isfinite(array)
    if not finite.all():
        row, column = divmod(int(finite.T.argmin()), len(array))
        raise ValueError(f"{name} contains {_name_of(array[column, row])} at row {first_row + row}.")
    return array


def check_length(array: Array, name: str, rows: int) -> None:
    """Refuse an array that does not have one value, or one row of values, for each row of X."""
    if array.ndim not in (1, 2) or len(array) != rows or not array.size:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: "
            f"X has {rows} rows, but {name} has the shape {array.shape}."
        )


def make_block(X: Matrix, y: Any, weight: Any = None, offset: Any = None, first_row: int = 0) -> Block:
    """A block from a checked matrix and the user's numbers for its rows."""
    rows = X.shape[0]
    if weight is not None:
        weight = per_row(
            np.full(rows, weight) if np.isscalar(weight) else weight, "sample_weight", rows, first_row
        )
        if len(weight) != 1:
            raise ValueError("sample_weight must have one number for each row, not several.")
        weight = weight[0]
        if weight.min() < 0:
            row = int((weight < 0).argmax())
            raise ValueError(f"sample_weight is negative ({weight[row]}) at row {first_row + row}.")
    if offset is not None:
        offset = per_row(offset, "offset", rows, first_row)
    return Block(X, per_row(y, "y", rows, first_row), weight, offset, first_row)
