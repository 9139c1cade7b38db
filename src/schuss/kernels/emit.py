"""A few lines of sugar over LLVM's builder, so that vector code reads as arithmetic."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.codegen import get_host_cpu_features

# Doubles in one vector. LLVM splits a vector that is wider than the machine's registers.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4

VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT32 = ir.IntType(32)


class Value:
    """An integer, a float or a vector of floats in the code being emitted."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir = builder, value

    def _operand(self, other: Any) -> Any:
        return other.ir if isinstance(other, Value) else ir.Constant(self.ir.type, other)

    def _apply(self, on_integers: str, on_floats: str, other: Any) -> "Value":
        operands = self.ir, self._operand(other)
        if isinstance(self.ir.type, ir.IntType):
            return Value(self.builder, getattr(self.builder, on_integers)(*operands))
        return Value(self.builder, getattr(self.builder, on_floats)(*operands, flags=["contract"]))

    def _compare(self, sign: str, other: Any) -> "Value":
        whole = isinstance(self.ir.type, ir.IntType)
        compare = self.builder.icmp_signed if whole else self.builder.fcmp_ordered
        return Value(self.builder, compare(sign, self.ir, self._operand(other)))

    def __add__(self, other: Any) -> "Value":
        return self._apply("add", "fadd", other)

    def __sub__(self, other: Any) -> "Value":
        return self._apply("sub", "fsub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._apply("mul", "fmul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._apply("udiv", "fdiv", other)

    def __and__(self, other: Any) -> "Value":
        return self._apply("and_", "", other)

    def __lshift__(self, other: Any) -> "Value":
        return self._apply("shl", "", other)

    def __rshift__(self, other: Any) -> "Value":
        return self._apply("lshr", "", other)

    def __lt__(self, other: Any) -> "Value":
        return self._compare("<", other)

    def __gt__(self, other: Any) -> "Value":
        return self._compare(">", other)

    def root(self) -> "Value":
        """The square root of a double."""
        return Value(self.builder, _call(self.builder, "llvm.sqrt.f64", self.ir.type, [self.ir]))

    def cast(self, kind: Any) -> "Value":
        """The same bits as another type."""
        return Value(self.builder, self.builder.bitcast(self.ir, kind))

    def choose(self, if_true: "Value", if_false: "Value") -> "Value":
        """One of two values, by this condition."""
        return Value(self.builder, self.builder.select(self.ir, if_true.ir, if_false.ir))

    def shuffle(self, other: "Value", lanes: list[int]) -> "Value":
        """A vector of these lanes, counted through this vector and then the other."""
        picks = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
        return Value(self.builder, self.builder.shuffle_vector(self.ir, other.ir, picks))

    def spread(self) -> "Value":
        """This number in every lane."""
        lanes = 2 * LANES if self.ir.type == ir.FloatType() else LANES
        empty = ir.Constant(ir.VectorType(self.ir.type, lanes), None)
        first = Value(self.builder, self.builder.insert_element(empty, self.ir, _INT32(0)))
        return first.shuffle(first, [0] * lanes)

    def as_floats(self, element: Any) -> "Value":
        """This float, or vector of floats, in single or double precision."""
        kind = self.ir.type
        kind = ir.VectorType(element, kind.count) if isinstance(kind, ir.VectorType) else element
        convert = self.builder.fpext if element == ir.DoubleType() else self.builder.fptrunc
        return self if kind == self.ir.type else Value(self.builder, convert(self.ir, kind))


def constant(like: Value, number: Any) -> Value:
    """A constant of the same type as `like`."""
    return Value(like.builder, ir.Constant(like.ir.type, number))


class Variable:
    """A value that a loop carries. It starts at zero."""

    def __init__(self, builder: Any, kind: Any = VECTOR) -> None:
        self.builder, self.slot = builder, cgutils.alloca_once(builder, kind)
        builder.store(ir.Constant(kind, None), self.slot)

    @property
    def value(self) -> Value:
        return Value(self.builder, self.builder.load(self.slot))

    def add(self, term: Value) -> None:
        self.builder.store((self.value + term).ir, self.slot)


class Cursor:
    """A walk from `start` to `stop` in runs of whole steps, each run taking up where the last ended."""

    def __init__(self, start: Value, stop: Value) -> None:
        self.builder, self.position, self.stop = start.builder, start, stop

    @contextmanager
    def steps(self, size: int) -> Iterator[Value]:
        """Emit a loop over as many steps of this size as still fit."""
        start, count = self.position, (self.stop - self.position) / size
        with cgutils.for_range(self.builder, count.ir) as loop:
            yield start + Value(self.builder, loop.index) * size
            back = self.builder.block
        _leave_as_written(back.terminator)
        self.position = start + count * size

    @property
    def left(self) -> Value:
        return self.stop - self.position


def _leave_as_written(branch: Any) -> None:
    """These loops are unrolled by hand; more unrolling would only slow the compiler."""
    module = branch.module
    hints = [module.add_metadata(["llvm.loop.unroll.disable"])]
    hints.append(module.add_metadata(["llvm.loop.isvectorized", _INT32(1)]))
    identity = ir.MDValue(module, [], str(len(module.metadata)))
    identity.operands = (identity, *hints)
    branch.set_metadata("llvm.loop", identity)


class Memory:
    """An array of one or two dimensions. Integers are read as indices, and floats as doubles.

    Floats that are read `as_stored` keep their precision, and a vector of singles has twice the lanes.
    """

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder, self.kind = context, builder, kind
        self.array = context.make_array(kind)(context, builder, value)
        self.shape = [Value(builder, size) for size in cgutils.unpack_tuple(builder, self.array.shape)]
        self.vector_type, self._element = VECTOR, context.get_data_type(kind.dtype)

    def as_stored(self) -> "Memory":
        """The same floats, not widened."""
        twin = copy(self)
        twin.vector_type = ir.VectorType(self._element, LANES * 64 // self.kind.dtype.bitwidth)
        return twin

    def address(self, *index: Value, checked: bool = True) -> Any:
        place = [i.ir for i in index]
        check = checked and self.context.enable_boundscheck
        return cgutils.get_item_pointer(
            self.context, self.builder, self.kind, self.array, place, False, check
        )

    def item(self, *index: Value) -> Value:
        item = self.builder.load(self.address(*index))
        if isinstance(self.kind.dtype, types.Integer):
            return Value(self.builder, self.context.cast(self.builder, item, self.kind.dtype, types.intp))
        return Value(self.builder, item).as_floats(self.vector_type.element)

    def _vector_address(self, index: tuple[Value, ...], lanes: Any) -> Any:
        if self.context.enable_boundscheck:
            end = index[-1] + lanes
            with self.builder.if_then((end > index[-1]).ir):
                self.address(*index[:-1], end - 1)
        return self.address(*index, checked=False)

    def vector(self, *index: Value, lanes: Value | None = None) -> Value:
        """The vector that starts here; with `lanes`, only that many are read and the rest are zero."""
        builder, size, width = self.builder, self.kind.dtype.bitwidth // 8, self.vector_type.count
        address = self._vector_address(index, width if lanes is None else lanes)
        kind = ir.VectorType(self._element, width)
        address = builder.bitcast(address, kind.as_pointer())
        if lanes is None:
            loaded = builder.load(address, align=size)
        else:
            numbers = ir.Constant(ir.VectorType(lanes.ir.type, LANES), list(range(LANES)))
            mask = builder.icmp_signed("<", numbers, lanes.spread().ir)
            arguments = [address, _INT32(size), mask, ir.Constant(kind, None)]
            loaded = _call(builder, f"llvm.masked.load.v{LANES}f{8 * size}.p0", kind, arguments)
        return Value(builder, loaded).as_floats(self.vector_type.element)

    def _whole(self, like: Value, index: tuple[Value, ...]) -> Any:
        address = self._vector_address(index, like.ir.type.count)
        return self.builder.bitcast(address, like.ir.type.as_pointer())

    def store(self, vector: Value, *index: Value) -> None:
        """Write a vector of any length from here on."""
        vector = vector.as_floats(self._element)
        self.builder.store(vector.ir, self._whole(vector, index), align=self.kind.dtype.bitwidth // 8)

    def add(self, term: Value, *index: Value) -> None:
        """Add such a vector to the doubles that are stored here."""
        term = term.as_floats(self._element)
        self.store(Value(self.builder, self.builder.load(self._whole(term, index), align=8)) + term, *index)

    def prefetch(self, *index: Value, level: int = 1) -> None:
        """Ask early for this line in the cache of this level. The index may lie outside the array."""
        address = self.builder.bitcast(self.address(*index, checked=False), cgutils.voidptr_t)
        hints = [_INT32(0), _INT32(4 - level), _INT32(1)]
        _call(self.builder, "llvm.prefetch.p0", ir.VoidType(), [address, *hints])


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def wrap(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """An intrinsic's arguments as `Memory`, `Value` and None."""

    def wrapped(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return Memory(context, builder, kind, value)
        return None if kind == types.none else Value(builder, value)

    return [wrapped(*pair) for pair in zip(signature.args, arguments, strict=True)]
