"""Vectors of eight float32 lanes for kernels.

LLVM vectorises long simple loops by itself, but not butterflies or sums that must stay in registers. These are
generic LLVM vectors, so they compile for any processor. Arrays are C-ordered, offsets count elements from the start
whatever the shape, and nothing is checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from dask_ecoc.kernels.compiling import leaf_kernel

LANES = 8
intrinsic: Callable[[Any], Any] = extending.intrinsic  # its own annotations keep the typing context as an argument
_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Eight elements of a float32 or int8 array, as floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        vector = builder.load(
            builder.bitcast(_address(context, builder, signature, args), stored.as_pointer()), align=1
        )
        return vector if array.dtype == types.float32 else builder.sitofp(vector, _VECTOR)

    return (_lanes(array, offset), emit) if array.dtype in (types.float32, types.int8) else None


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = builder.bitcast(_address(context, builder, signature, args), _VECTOR.as_pointer())
        builder.store(args[2], target, align=1)

    return (types.void(array, offset, vector), emit) if array.dtype == types.float32 else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching an element's cache line. An offset out of range is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep close, data

    return types.void(array, offset), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], value, types.float32)
        first = builder.insert_element(_VECTOR(ir.Undefined), number, _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)([0] * LANES))

    return _lanes(value), emit


def _lane_by_lane(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanes(a, b), lambda context, builder, signature, args: combine(builder, *args)

    return apply


def _across_lanes(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            folded = args[0]
            for distance in (4, 2, 1):
                partners = ir.VectorType(_INT32, LANES)([lane ^ distance for lane in range(LANES)])
                folded = combine(builder, folded, builder.shuffle_vector(folded, folded, partners))
            return builder.extract_element(folded, _INT32(0))

        return types.float32(vector), emit

    return apply


def _define(symbol: Any, instruction: str) -> None:
    apply = _lane_by_lane(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    @overload(symbol)
    def for_lanes(a, b):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if a == _lanes and b == _lanes else None


maximum = _lane_by_lane(_larger)
exceeds = _lane_by_lane(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), _VECTOR))  # 1 or 0
largest = _across_lanes(_larger)
total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@leaf_kernel
def prefetch_row(rows: tuple[Any, Any, Any], row: Any) -> None:
    """Start fetching the first entries of a sparse matrix's row."""
    starts, features, values = rows
    for place in range(starts[row], starts[row] + 48, 16):
        prefetch(features, place)
        prefetch(values, place)
