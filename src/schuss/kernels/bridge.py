"""The bridge to Numba: formulas as kernel arguments, and kernels that are cached safely on disk.

Numba's cache does not notice an edit to a function that a kernel calls, and two processes that add
different signatures to one index can mix them up. So each signature is a function of its own, named by a
digest of that signature and of all source that a kernel can reach.
"""

import contextlib
import gc
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

from schuss.formula import Formula

F = TypeVar("F", bound=Callable[..., Any])

# These two flags let sums vectorise, and unlike fastmath=True they keep NaN. Without Numba's runtime a
# kernel cannot allocate, and pays for no reference counts.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
INLINED = OPTIONS | {"forceinline": True}
# Formulas keep the order of their operations, on which their accuracy rests.
AS_WRITTEN = INLINED | {"fastmath": {"contract"}}

_CONTIGUOUS = 3  # NumPy's two flags for C and Fortran order
_FORMULA_MODULES = ("elementary", "formula", "losses", "penalties", "rules")


def helper(function: F, options: dict[str, Any] = INLINED) -> F:
    """Let kernels call this function."""
    overload(function, jit_options=options, strict=False)(lambda *args: function)
    return function


def by_type(chooser: F) -> F:
    """Let kernels call whichever function `chooser` returns for the types of its arguments."""
    overload(chooser, jit_options=INLINED, strict=False)(chooser)
    return chooser


class FormulaType(types.UniTuple):
    """A formula inside a kernel: its settings, with its class as part of the type."""

    def __init__(self, kind: type[Formula]) -> None:
        self.kind = kind
        super().__init__(types.float64, len(kind.setting_names()) + 1)
        self.name = f"{kind.__module__}.{kind.__qualname__}" + ("" if kind.built_in() else f"@{id(kind)}")

    @property
    def key(self) -> Any:
        return self.kind

    def __unliteral__(self) -> Any:
        return self

    @property
    def mangling_args(self) -> Any:
        return self.name, ()


register_model(FormulaType)(models.UniTupleModel)


@unbox(FormulaType)
def _unbox_formula(formula_type: FormulaType, instance: Any, context: Any) -> Any:
    numbers = context.pyapi.object_getattr_string(instance, "numbers")
    native = context.unbox(types.UniTuple(types.float64, formula_type.count), numbers)
    context.pyapi.decref(numbers)
    return native


@infer_getattr
class _Members(AttributeTemplate):
    key = FormulaType

    def generic_resolve(self, formula_type: FormulaType, name: str) -> Any:
        if name in formula_type.kind.setting_names():
            return types.float64
        member = getattr(formula_type.kind, name, None)
        if isinstance(member, FunctionType):
            return types.BoundFunction(_method_template(member), formula_type)
        return None


@lower_getattr_generic(FormulaType)
def _read_setting(context: Any, builder: Any, formula_type: FormulaType, value: Any, name: str) -> Any:
    return builder.extract_value(value, formula_type.kind.setting_names().index(name))


@cache
def _method_template(function: FunctionType) -> type:
    """Make `formula.method(...)` a call of the plain function, with the formula first."""
    helper(function, AS_WRITTEN)

    class Method(AbstractTemplate):
        key = (FormulaType, function)

        def generic(self, args: Any, kws: Any) -> Any:
            callee = self.context.resolve_value_type(function)
            return callee.get_call_type(self.context, (self.this, *args), kws).as_method()

    @lower_builtin(Method.key, FormulaType, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = context.typing_context.resolve_value_type(function)
        call = context.get_function(callee, callee.get_call_type(context.typing_context, signature.args, {}))
        context.add_linking_libs(getattr(call, "libs", ()))
        return call(builder, arguments)

    return Method


def _variant(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """All that the compiled types depend on. Read-only arrays count as any other."""
    return tuple([  # a list is built faster, and every call of a kernel pays for this
        (a.dtype, a.ndim, a.flags.num & _CONTIGUOUS) if (kind := type(a)) is np.ndarray
        else _variant(a) if kind is tuple else kind
        for a in arguments
    ])  # fmt: skip


def _numba_type(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        layout = "C" if argument.flags.c_contiguous else "F" if argument.flags.fnc else "A"
        return types.Array(numba.from_dtype(argument.dtype), argument.ndim, layout)
    if isinstance(argument, tuple):
        return types.BaseTuple.from_types([_numba_type(item) for item in argument])
    return FormulaType(type(argument)) if isinstance(argument, Formula) else numba.typeof(argument)


@cache
def source_digest() -> str:
    """A digest of all code that can end up in a kernel."""
    package = Path(__file__).parent.parent
    paths = [package / f"{name}.py" for name in _FORMULA_MODULES] + sorted(package.glob("kernels/*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("Schuss is compiling for this kind of fit. That takes seconds, once.", file=sys.stderr)


@cache
def _compile(function: Any, signature: tuple[Any, ...]) -> Callable[..., Any]:
    kinds = [argument.kind for argument in signature if isinstance(argument, FormulaType)]
    for kind in kinds:
        for name, member in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("__"):
                _method_template(member)
    identity = f"{source_digest()} {signature} {numba.config.BOUNDSCHECK}"
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(twin)
    # The digest does not cover a user's formula, so that is compiled afresh in each process.
    if all(kind.built_in() for kind in kinds):
        with contextlib.suppress(RuntimeError):  # no folder can be written
            dispatcher.enable_caching()
    with event.install_listener("numba:compile", _Announcer()):
        try:
            return dispatcher.compile(signature)
        except OSError:  # compiled, but the cache's disk is full
            return dispatcher.overloads[signature].entry_point


class _Announcer(event.Listener):
    def on_start(self, happening: Any) -> None:
        _announce_compiling()

    def on_end(self, happening: Any) -> None:
        pass


def _entry(function: Any, compiled: dict[Any, Any], arguments: tuple[Any, ...]) -> Callable[..., Any]:
    key = _variant(arguments)
    if (entry := compiled.get(key)) is None:
        with global_compiler_lock, _no_collecting():
            entry = compiled[key] = _compile(function, tuple(map(_numba_type, arguments)))
    return entry


@contextlib.contextmanager
def _no_collecting() -> Iterator[None]:
    """The compiler makes millions of objects, and searching them for cycles would add a tenth to its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _call(function: Any, compiled: dict[Any, Any], *arguments: Any) -> Any:
    return _entry(function, compiled, arguments)(*arguments)


def specialised(any_kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel's compiled form for arguments of just these types, which it then takes on trust."""
    function, compiled = any_kernel.args
    return _entry(function, compiled, arguments)


def kernel(function: F) -> F:
    """Compile on first use, for the types at hand. A kernel releases the GIL, and cannot allocate."""
    return partial(_call, function, {})  # type: ignore[return-value]
