"""pandas, Polars and Arrow tables as chunks."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from schuss.aliases import Array
from schuss.data.notes import quoted
from schuss.data.tables.chunks import Chunk, Column, Numbers, Text, days, floats, single, text_of
from schuss.data.tables.dates import iso_days
from schuss.data.tables.spelling import check_unique, find_columns
from schuss.limits import MAX_COLUMNS


def native(table: Any) -> Any:
    """A table as a pandas DataFrame if it is one, and otherwise in Arrow."""
    if isinstance(table, pd.DataFrame | pa.Table):
        return table
    if hasattr(table, "collect_schema"):  # Polars, which may be lazy
        return table.lazy().collect().to_arrow() if hasattr(table, "collect") else table.to_arrow()
    return pa.table(table)


def names_of(table: Any, where: str = "X") -> list[str]:
    """The names of a native table's columns, as text."""
    names = table.column_names if isinstance(table, pa.Table) else list(map(str, table.columns.tolist()))
    check_width(len(names), where)
    check_unique(names, where)
    return names


def check_width(columns: int, where: str) -> None:
    """Refuse a table that is too wide."""
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{where} has {columns:,} columns, and the limit for a table is {MAX_COLUMNS:,}. "
            "Use a sparse matrix, or a LIBSVM file."
        )


def chunk_of(table: Any, wanted: Sequence[str] | None = None, as_text: Collection[str] = ()) -> Chunk:
    """The `wanted` columns of a native table (all by default). Those in `as_text` become levels."""
    names = names_of(table)
    if wanted is None or list(wanted) == names:
        wanted = names
    else:
        places = {name: place for place, name in enumerate(names)}
        chosen = [places[name] for name in find_columns(wanted, names, "X")]
        table = table.select(chosen) if isinstance(table, pa.Table) else table.take(chosen, axis=1)
    matrix = None if as_text else _as_floats(table)
    if matrix is not None:
        return Chunk(len(table), dict(zip(wanted, map(Numbers, matrix.T), strict=True)), matrix)
    arrays = table.columns if isinstance(table, pa.Table) else (series for _, series in table.items())
    columns = zip(wanted, arrays, strict=True)
    return Chunk(len(table), {name: column_of(array, name, name in as_text) for name, array in columns})


def _as_floats(table: Any) -> Array | None:
    """A pandas frame of plain numbers as one matrix, which is often the frame's own memory."""
    if isinstance(table, pa.Table):
        return None
    dtypes = set(table.dtypes.tolist())
    if not dtypes or not all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        return None
    matrix = table.to_numpy(np.float32 if dtypes == {np.dtype(np.float32)} else np.float64)
    return matrix if matrix.flags.forc else np.asfortranarray(matrix)


def column_of(array: Any, name: str, as_text: bool = False) -> Column:
    """A pandas Series, or a NumPy or Arrow array, as a typed column."""
    if not isinstance(array, pa.Array | pa.ChunkedArray):
        dtype = array.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not as_text:
            values = np.asarray(array).astype(np.float32 if dtype == np.float32 else float, copy=False)
            return Numbers(values, "boolean" if dtype.kind == "b" else "number")
        if isinstance(dtype, np.dtype) and dtype.kind == "c":
            raise ValueError(f"Column {quoted(name)} holds complex numbers. Complex data not supported.")
        array = _to_arrow(array)
    try:
        return _from_arrow(array, as_text)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise ValueError(
            f"Column {quoted(name)} holds values of type {array.type}, which are not numbers, text or "
            "dates. Convert it, or leave it out."
        ) from None


def _to_arrow(array: Any) -> Any:
    if isinstance(array.dtype, pd.SparseDtype):
        array = array.sparse.to_dense()
    elif isinstance(array.dtype, pd.PeriodDtype):
        array = array.dt.start_time
    elif isinstance(array.dtype, pd.IntervalDtype):
        array = array.astype("category")
    if isinstance(array.dtype, pd.CategoricalDtype):
        levels, codes = array.array.categories, array.array.codes
        levels = levels.map(str) if isinstance(levels, pd.IntervalIndex | pd.PeriodIndex) else levels
        indices = pa.array(codes, mask=codes < 0)
        return pa.DictionaryArray.from_arrays(indices, single(_to_arrow(levels)), safe=False)
    if hasattr(getattr(array, "array", None), "__arrow_array__"):
        return array.array.__arrow_array__()
    try:
        return pa.array(array, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types
        return pa.array(
            [None if value is None or value is pd.NA or value != value else str(value) for value in array]
        )


def _from_arrow(array: Any, as_text: bool) -> Column:
    kind = array.type
    if as_text or pa.types.is_dictionary(kind):
        return text_of(array, "category")
    if pa.types.is_float32(kind):
        return Numbers(array.to_numpy(zero_copy_only=False))
    if pa.types.is_boolean(kind):
        return Numbers(floats(array), "boolean")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        return Numbers(floats(array))
    if pa.types.is_decimal(kind):  # through text, which rounds correctly
        return Numbers(floats(array.cast(pa.string())))
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return Numbers(days(array), "date")
    if pa.types.is_duration(kind):
        return Numbers(days(array))
    text: Text = text_of(array)
    dates = iso_days(text.levels)
    return text if dates is None else Numbers(text.spread(dates, np.nan), "date")
