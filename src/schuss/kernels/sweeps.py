"""Kernels for the update rules: epochs of minibatches, and single updates.

Coefficients W are (outputs, padded columns) with the intercept after the last feature, and the rule's state
is (outputs, slots, columns + 1). `units` is (centre, scale, size), each a float or an array: the rule sees
feature j centred on centre[j], and coefficient [k, j] in units of size[k] · scale[j].
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from schuss.aliases import Array
from schuss.elementary import choose, exp, log1p
from schuss.kernels.bridge import by_type, helper, kernel
from schuss.kernels.emit import Memory, Value, constant
from schuss.kernels.products import prefetch
from schuss.kernels.storage import add_gradient, add_scores, entries_of, outputs_of, row_at
from schuss.kernels.tiles import add_sums, apply_loss, find_scores
from schuss.kernels.vector_math import at
from schuss.penalties import shrink

# In a lazy sweep, the last visit of a column that every step updates.
ALWAYS = 1 << 62
# Some milliseconds of them.
_MOST_WAITS = 5_000_000


@helper
def _shuffle(order: Array, seed: int, roster: Array) -> None:
    """Fisher and Yates's shuffle, with SplitMix64's random numbers."""
    state = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    for i in range(np.uint64(len(order))):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        j = ((bits >> np.uint64(32)) * (i + np.uint64(1))) >> np.uint64(32)
        order[i] = order[j]
        order[j] = roster[i] if roster.size else i


@kernel
def shuffle(order: Array, seed: int, roster: Array) -> None:
    """Fill `order` with this seed's permutation of `roster` or, if that is empty, of 0, 1, 2, …"""
    _shuffle(order, seed, roster)


@intrinsic
def _exchange(typing: Any, state: Any, k: Any, j: Any, values: Any, writing: Any) -> Any:
    """Write a coefficient's state from the tuple `values`, or, if `writing` is None, read one like it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = Memory(context, builder, state, arguments[0])
        output, column = Value(builder, arguments[1]), Value(builder, arguments[2])
        places = [memory.address(output, constant(output, slot), column) for slot in range(len(values))]
        for slot, place in enumerate(places if writing != types.none else []):
            item = builder.extract_value(arguments[3], slot)
            builder.store(context.cast(builder, item, values[slot], types.float64), place)
        return context.make_tuple(builder, signature.return_type, [builder.load(place) for place in places])

    floats = types.BaseTuple.from_types([types.float64] * len(values))
    return floats(state, types.intp, types.intp, values, writing), lower


@helper
def _stepped(
    rule: Any, constants: Any, state: Array, k: int, j: int,
    w: float, g: float, l1: float, rate: float, scale: float, size: float,
) -> float:  # fmt: skip
    """One coefficient after an update."""
    old = _exchange(state, k, j, rule.start(), None)
    estimate, gain, new = rule.step(g * scale * (1 / size), old, constants)
    _exchange(state, k, j, new, True)
    length = rate * size * scale * gain
    return shrink(w - length * estimate, length * l1 * scale * (1 / size))


@helper
def _update(
    rule: Any, t: int, rate: float, W: Array, state: Array, G: Array, share: float,
    columns: Any, count: int, penalty: Any, units: Any, fit_intercept: bool,
) -> None:  # fmt: skip
    """Update the listed columns (the first `count`, if None) from the gradient `share` · G, and clear G."""
    constants, last = rule.constants(float(t)), state.shape[2] - 1
    (l2, l1), (centre, scale, sizes) = penalty, units
    for k in range(len(W)):
        common, size, moved = G[k, last] * share, at(sizes, k), 0.0
        for place in range(count):
            j = row_at(columns, place)
            old = W[k, j]
            g = G[k, j] * share - at(centre, j) * common + at(l2, j) * old
            new = _stepped(rule, constants, state, k, j, old, g, at(l1, j), rate, at(scale, j), size)
            moved += at(centre, j) * (new - old)
            W[k, j], G[k, j] = new, 0.0
        if fit_intercept:
            new = _stepped(
                rule, constants, state, k, last, W[k, last], common, 0.0, rate, at(scale, last), size
            )
            W[k, last] = new - moved
        G[k, last] = 0.0


@kernel
def update(
    rule: Any, t: int, rate: float, W: Array, state: Array, G: Array,
    penalty: Any, units: Any, fit_intercept: bool,
) -> None:  # fmt: skip
    """Update number t, from the gradient G of the mean loss."""
    _update(rule, t, rate, W, state, G, 1.0, None, state.shape[2] - 1, penalty, units, fit_intercept)


@helper
def _catch_up(W: Array, j: int, missed: float, rate: float, penalty: Any, units: Any) -> None:
    """Apply the penalty of `missed` plain steps at once. Each maps |w| to (1 − a) · |w| − c, down to zero."""
    length = rate * at(units[1], j) * at(units[1], j)
    a, c = length * at(penalty[0], j), length * at(penalty[1], j)
    factor = exp(missed * log1p(-a))
    # The sum of (1 − a)ⁱ for i below `missed`; where the quotient would lose its digits, from a series.
    steps = choose(missed * a < 1e-5, missed * (1 - (missed - 1) * a / 2), (1 - factor) / a)
    for k in range(len(W)):
        W[k, j] = shrink(W[k, j] * factor, c * steps)


@helper
def _touch(
    X: Any, order: Array, first: int, count: int, t: int, rate: float,
    W: Array, penalty: Any, units: Any, lazy: Any,
) -> Any:  # fmt: skip
    """List the columns that a batch touches after those that every step does, and count them."""
    touched, missed, visits, always, exact = lazy
    found = np.uint64(always)
    for i in range(count):
        start, stop = entries_of(X, row_at(order, first + i))
        for entry in range(start, stop):  # no branches, which could not be foreseen
            j = X[1][entry]
            touched[found], missed[found] = j, t - 1 - visits[j]
            found += np.uint64(visits[j] < t)
            visits[j] = max(visits[j], t)
    if exact:
        for place in range(np.uint64(always), found):
            _catch_up(W, touched[place], missed[place], rate, penalty, units)
    return np.int64(found)


@helper
def _settle(t: int, rate: float, W: Array, penalty: Any, units: Any, lazy: Any) -> None:
    visits = lazy[2]
    for j in range(len(visits)):
        if visits[j] < t:
            if lazy[4]:
                _catch_up(W, j, float(t - visits[j]), rate, penalty, units)
            visits[j] = t


@helper
def _collect(W: Array, j: int, owed: float, paid: Array, outputs: int) -> None:
    """Shrink a column by the L1 steps since it was last touched."""
    for k in range(outputs):
        W[k, j] = shrink(W[k, j], owed - paid[j])
    paid[j] = owed


@helper
def _collect_touched(
    X: Any, order: Array, first: int, count: int, W: Array, owed: float, paid: Array, outputs: int
) -> None:
    for i in range(count):
        start, stop = entries_of(X, row_at(order, first + i))
        for entry in range(start, stop):
            _collect(W, X[1][entry], owed, paid, outputs)


@helper
def _collect_all(W: Array, owed: float, paid: Array) -> None:
    for j in range(len(paid)):
        _collect(W, j, owed, paid, len(W))
        paid[j] = 0.0


@helper
def _slopes(
    loss: Any, X: Any, rows: Any, order: Array, first: int, count: int,
    W: Array, last: int, scale: float, z: Array, work: Array, several: Any,
) -> None:  # fmt: skip
    for place in range(first + 16, min(first + 16 + count, len(order))):
        prefetch(rows[0], order[np.uint64(place)])
    find_scores(X, rows[2], order, first, count, W, W[:, last], scale, z, work, several)
    apply_loss(loss, rows, order, first, count, z[: outputs_of(z, several)], None, None, work)


@helper
def _rescale(W: Array, last: int, scale: float, out: Array) -> None:
    for k in range(len(W)):
        for j in range(last):
            out[k, j] = W[k, j] * scale
        out[k, last] = W[k, last]


@by_type
def _batch_size(batch: Any, most: Any) -> Any:
    return (lambda batch, most: 1) if batch == types.none else lambda batch, most: min(batch, most)


@kernel
def sweep(
    loss: Any, rule: Any, X: Any, rows: Any, order: Array, seed: int, roster: Array, start: int, stop: int,
    batch: Any, t: int, rates: Array, mean_weight: float, W: Array, state: Array, G: Array, penalty: Any,
    units: Any, fit_intercept: bool, lazy: Any, decay: Any, paid: Any, snapshots: Array, progress: Array,
    z: Array, work: Array, several: Any,
) -> int:  # fmt: skip
    """One epoch over `order[start:stop]` for each rate; returns the new count of updates t.

    Unless `seed` is negative, each epoch shuffles first, with the next seed. Unless `snapshots` is
    empty, it gets the coefficients after each epoch. A `batch` of None is 1, which compiles to no loops
    over rows. `progress` shows a `scout` the place in the order.

    Plain SGD whose batches fit in a tile may come as no `rule` and its one L2 strength, `decay`. That is
    kept in one number, so a step costs only its rows. So is the sum of its L1 steps, of which `paid`
    holds what each column of a sparse X has had. Other sparse steps skip columns if `lazy` is given.
    Numba compiles no branch that needs an argument which is None.
    """
    last, tile = state.shape[2] - 1, z.shape[1]
    for epoch in range(len(rates)):
        if seed >= 0:
            _shuffle(order, seed + epoch, roster)
        rate, scale, owed = rates[epoch], 1.0, 0.0
        for begin in range(start, stop, _batch_size(batch, stop)):
            size, progress[0] = _batch_size(batch, stop - begin), begin
            share, t = 1 / (size * mean_weight), t + 1
            if decay is not None:
                if paid is not None:
                    _collect_touched(X, order, begin, size, W, owed, paid, outputs_of(z, several))
                _slopes(loss, X, rows, order, begin, size, W, last, scale, z, work, several)
                scale *= 1 - rate * decay
                length, owed = -rate * share / scale, owed + rate * at(penalty[1], 0) / scale
                for k in range(outputs_of(z, several)):
                    total = 0.0
                    for i in range(size):
                        total += z[k, i]
                        z[k, i] *= length
                    G[k, last] = W[k, last] - rate * share * total * fit_intercept
                add_gradient(X, order, begin, size, z, W, work, several)
                for k in range(outputs_of(z, several)):
                    W[k, last] = G[k, last]
                if scale < 1e-20:
                    if paid is not None:
                        _collect_all(W, owed, paid)
                    _rescale(W, last, scale, W)
                    scale, owed = 1.0, 0.0
            if rule is None:
                continue
            if lazy is not None:
                found = _touch(X, order, begin, size, t, rate, W, penalty, units, lazy)
            for first in range(begin, begin + size, tile):
                count = min(tile, begin + size - first)
                _slopes(loss, X, rows, order, first, count, W, last, 1.0, z, work, several)
                add_gradient(X, order, first, count, z, G, work, several)
                add_sums(z, count, G[:, last], several)
            if lazy is None:
                _update(rule, t, rate, W, state, G, share, None, last, penalty, units, fit_intercept)
            else:
                _update(rule, t, rate, W, state, G, share, lazy[0], found, penalty, units, fit_intercept)
        if lazy is not None:
            _settle(t, rate, W, penalty, units, lazy)
        if paid is not None:
            _collect_all(W, owed, paid)
        _rescale(W, last, scale, W)
        if len(snapshots):
            _rescale(W, last, 1.0, snapshots[epoch])
    return t


@kernel
def gather(X: Array, rows: Array, start: int, stop: int, out: Array) -> None:
    """out[i] = X[rows[i]] for i in this range, where X is in Fortran order and the rows rise."""
    for first in range(start, stop, 128):
        for j in range(X.shape[1]):
            column = X[:, j]
            for i in range(np.uint64(first), np.uint64(min(first + 128, stop))):
                out[i, j] = column[rows[i]]


@intrinsic
def _peek(typing: Any, array: Any) -> Any:
    """The first item as it is now, though another thread writes it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load_atomic(data, "monotonic", 8)

    return types.int64(array), lower


@kernel
def scout(X: Any, order: Array, progress: Array, lead: int, W: Array, z: Array) -> None:
    """Read the rows that a sweep on another thread is about to need, and so fetch them into the shared cache.

    One core cannot draw wide rows from memory as fast as it uses them. The sweep never waits for its
    scout, which changes no result, and which leaves once `progress` is past the end or stands still.
    """
    place = waits = 0
    while waits < _MOST_WAITS:
        reached = _peek(progress)
        place, waits = max(place, reached + lead), waits + 1
        if place + z.shape[1] > len(order):
            return
        if place < reached + 2 * lead:
            add_scores(X, order, place, z.shape[1], W, z, z, None)
            place, waits = place + z.shape[1], 0
