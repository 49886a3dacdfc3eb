# mypy: disable-error-code="untyped-decorator"
"""Asking for memory before it is needed, in compiled loops whose next addresses the processor cannot guess."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64
_INT32 = ir.IntType(32)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """Fetch into the second-level cache, which can wait for far more lines at once than the first."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), _INT32(0), _INT32(2), _INT32(1)])


@intrinsic
def prefetch(_: Any, array: Any, start: Any, stop: Any) -> Any:
    """Request `array.ravel()[start:stop]` of a contiguous array. It reads nothing, so any bounds are safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        _, first, last = arguments
        step = first.type(8 * CACHE_LINE // signature.args[0].dtype.bitwidth)
        with cgutils.for_range_slice(builder, first, last, step) as (index, _):
            emit_prefetch(builder, builder.gep(data, [index]))
        # Unless the start lies at the beginning of a cache line, the steps above can miss the last line.
        emit_prefetch(builder, builder.gep(data, [builder.sub(last, last.type(1))]))

    return types.void(array, types.int64, types.int64), emit
