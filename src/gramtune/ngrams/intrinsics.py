# mypy: disable-error-code="untyped-decorator"
"""What numba cannot write by itself, as LLVM code: prefetches, and the solvers' vector loops over sparse rows.

A prefetch asks for memory early, where the processor cannot guess a loop's next addresses.

In the loops, a row of `weights` is one generic vector, which LLVM maps to whatever the processor has. The width must
be known when compiling, so it travels as the length of the tuple `lanes`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gramtune.runtime.arrays import Array

CACHE_LINE = 64
_INT32 = ir.IntType(32)
WIDTHS = (2, 4, 8, 16, 32)
_ENTRIES_AHEAD = 96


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


def aligned_zeros(rows: int, lanes: int) -> Array:
    """A float32 matrix none of whose rows straddles more cache lines than it must."""
    memory = np.zeros(rows * lanes + CACHE_LINE // 4, np.float32)
    start = -memory.ctypes.data % CACHE_LINE // 4
    return memory[start : start + rows * lanes].reshape(rows, lanes)


class _Loop:
    """Emits a loop over the entries `start`..`stop` of a sparse row.

    The intrinsic's arguments are one or two matrices, and then `columns`, `values`, a vector, `start`, `stop`, `lanes`.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self._builder = builder
        *array_types, _, _, lanes_type = signature.args
        *arrays, self._start, self._stop, _ = arguments
        structures = []
        for array_type, array in zip(array_types, arrays, strict=True):
            structures.append(context.make_array(array_type)(context, builder, array))
        *self._matrices, self._columns, self._values, vector = [structure.data for structure in structures]

        matrix_type = array_types[0]
        vector_type = array_types[-1]
        self._type = ir.VectorType(context.get_value_type(vector_type.dtype), lanes_type.count)
        self._row_type = ir.VectorType(context.get_value_type(matrix_type.dtype), lanes_type.count)
        # A slice of a wider matrix has gaps between its rows.
        self._stride = None if matrix_type.layout == "C" else builder.extract_value(structures[0].strides, 0)
        self.vector = builder.bitcast(vector, self._type.as_pointer())
        self.zero = ir.Constant(self._type, None)

    @contextmanager
    def entries(self, prefetch: bool, backwards: bool = False) -> Iterator[tuple[Any, ...]]:
        """Yield a pointer to the entry's row in each matrix, and then its value in every lane.

        With `prefetch`, rows of the last matrix are requested from memory before they are needed.
        """
        builder = self._builder
        index = self._start.type
        last = builder.sub(self._stop, index(1))
        with cgutils.for_range(builder, self._stop, start=self._start) as loop:
            if prefetch:
                ahead = builder.add(loop.index, index(_ENTRIES_AHEAD))
                ahead = builder.select(builder.icmp_signed("<", ahead, last), ahead, last)
                self._prefetch(self._rows(ahead)[-1])
            entry = builder.sub(builder.add(self._start, last), loop.index) if backwards else loop.index
            value = builder.insert_element(self.zero, builder.load(builder.gep(self._values, [entry])), _INT32(0))
            first_lane_everywhere = ir.Constant(ir.VectorType(_INT32, self._type.count), None)
            yield *self._rows(entry), builder.shuffle_vector(value, self.zero, first_lane_everywhere)

    def multiply_add(self, total: Any, value: Any, vector: Any) -> None:
        """Emit `*total += value * vector`, as one fused instruction where the processor has it."""
        builder = self._builder
        fused = ("contract",)
        product = builder.fmul(value, builder.fpext(vector, self._type), flags=fused)
        builder.store(builder.fadd(builder.load(total, align=4), product, flags=fused), total, align=4)

    def _rows(self, entry: Any) -> list[Any]:
        builder = self._builder
        column = builder.zext(builder.load(builder.gep(self._columns, [entry])), entry.type)
        pointer = self._row_type.as_pointer()
        if self._stride:
            return [cgutils.pointer_add(builder, self._matrices[0], builder.mul(column, self._stride), pointer)]
        return [builder.gep(builder.bitcast(matrix, pointer), [column]) for matrix in self._matrices]

    def _prefetch(self, row: Any) -> None:
        builder = self._builder
        for offset in range(0, 4 * self._type.count, CACHE_LINE):
            emit_prefetch(builder, builder.gep(builder.bitcast(row, cgutils.voidptr_t), [_INT32(offset)]))


def _gather(prefetch: bool, partial_sums: int) -> Any:
    """The entries are added to the `partial_sums` in turn, so that an addition need not wait for the one before."""

    @intrinsic
    def gather(_: Any, weights: Any, columns: Any, values: Any, out: Any, start: Any, stop: Any, lanes: Any) -> Any:
        """`out[:] = values[start:stop] @ weights[columns[start:stop]]`"""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            loop = _Loop(context, builder, signature, arguments)
            totals = [cgutils.alloca_once_value(builder, loop.zero) for _ in range(partial_sums)]
            with loop.entries(prefetch) as (row, value):
                loop.multiply_add(totals[0], value, builder.load(row, align=4))
                sums = [builder.load(total) for total in totals]
                for total, next_sum in zip(totals, sums[1:] + sums[:1], strict=True):
                    builder.store(next_sum, total)
            builder.store(reduce(builder.fadd, map(builder.load, totals)), loop.vector, align=4)

        return types.void(weights, columns, values, out, types.int64, types.int64, lanes), emit

    return gather


gather = _gather(prefetch=True, partial_sums=2)
gather_from_cache = _gather(prefetch=False, partial_sums=1)


def _scatter(prefetch: bool) -> Any:
    @intrinsic
    def scatter(_: Any, weights: Any, columns: Any, values: Any, step: Any, start: Any, stop: Any, lanes: Any) -> Any:
        """`weights[columns[start:stop]] += outer(values[start:stop], step)`"""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            loop = _Loop(context, builder, signature, arguments)
            vector = builder.load(loop.vector, align=4)
            with loop.entries(prefetch, backwards=not prefetch) as (row, value):
                loop.multiply_add(row, value, vector)

        return types.void(weights, columns, values, step, types.int64, types.int64, lanes), emit

    return scatter


scatter = _scatter(prefetch=True)
# The gather has just brought the same rows into the cache, and the last of them are still in its first level.
scatter_after_gather = _scatter(prefetch=False)


@intrinsic
def scatter_scaled(
    _: Any, weights: Any, scales: Any, columns: Any, values: Any, step: Any, start: Any, stop: Any, lanes: Any
) -> Any:
    """`weights[columns[start:stop]] += outer(values[start:stop], step) * scales[columns[start:stop]]`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        loop = _Loop(context, builder, signature, arguments)
        vector = builder.load(loop.vector, align=4)
        with loop.entries(prefetch=True) as (row, row_of_scales, value):
            loop.multiply_add(row, builder.fmul(value, vector), builder.load(row_of_scales, align=4))

    return types.void(weights, scales, columns, values, step, types.int64, types.int64, lanes), emit
