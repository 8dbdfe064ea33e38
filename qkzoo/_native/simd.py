"""Moves vectors between a kernel's arrays and its registers.

Arrays are C-contiguous. An index is either ``(row, column)`` in a two-dimensional array, or one
number that counts the elements of an array of any shape. No index is checked.
"""

# numba's extension classes and decorators have no types.
# mypy: disable-error-code="misc, untyped-decorator"

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qkzoo._native.vector import INT32, LANES, Vector, convert

_ROW_AND_COLUMN = types.UniTuple(types.intp, 2)


def _index_type(index: Any) -> Any:
    return _ROW_AND_COLUMN if isinstance(index, types.BaseTuple) else types.intp


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at array[index], which are the first two arguments."""
    array, offset = context.make_array(signature.args[0])(context, builder, args[0]), args[1]
    if signature.args[1] == _ROW_AND_COLUMN:
        row, column = cgutils.unpack_tuple(builder, offset)
        offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    return builder.gep(array.data, [offset])


def _load_each(builder: Any, first: Any, steps: list[Any]) -> Any:
    """Fill each lane with the element that lies its own number of steps past ``first``."""
    scalars = [builder.load(builder.gep(first, [step])) for step in steps]
    vector = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), None)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, INT32(lane))
    return vector


def loader(width: int) -> Any:
    """Return ``load`` for vectors of this many lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _address(context, builder, signature, args)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """Read the vector that starts at array[index]."""
        return Vector(array.dtype, width)(array, _index_type(index)), build

    return load


def spreader(width: int) -> Any:
    """Return ``spread`` for vectors of this many lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return convert(context, builder, args[1], signature.args[1], signature.return_type)

    @intrinsic
    def spread(_: Any, like: Any, value: Any) -> Any:
        """Return a vector, or a scalar in every lane, in the precision of the array ``like``."""
        return Vector(like.dtype, width)(like, value), build

    return spread


load, spread = loader(LANES), spreader(LANES)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector of any width, or a scalar in every lane, from array[index] on."""
    stored = Vector(array.dtype, value.width if isinstance(value, Vector) else LANES)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = convert(context, builder, args[2], signature.args[2], stored)
        address = _address(context, builder, signature, args)
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)

    return types.void(array, _index_type(index), value), build


@intrinsic
def load_column(_: Any, array: Any, index: Any) -> Any:
    """Read array[row : row + LANES, column]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = context.make_array(array)(context, builder, args[0]).shape
        columns = builder.extract_value(shape, 1)
        steps = [builder.mul(columns, columns.type(lane)) for lane in range(LANES)]
        return _load_each(builder, _address(context, builder, signature, args), steps)

    return Vector(array.dtype)(array, _ROW_AND_COLUMN), build


@intrinsic
def gather(_: Any, array: Any, index: Any, offsets: Any) -> Any:
    """Read, for each lane, the element that lies its whole-numbered offset past array[index]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = builder.fptosi(args[2], ir.VectorType(INT32, LANES))
        steps = [builder.extract_element(whole, INT32(lane)) for lane in range(LANES)]
        return _load_each(builder, _address(context, builder, signature, args), steps)

    return Vector(array.dtype)(array, _index_type(index), offsets), build


@intrinsic
def registers(_: Any, like: Any, size: Any) -> Any:
    """Reserve ``len(size)`` vectors of an array's dtype, which LLVM can keep in registers."""
    lanes = Vector(like.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(lanes)
        block = cgutils.alloca_once(builder, ir.ArrayType(vector, len(size)))
        return builder.bitcast(block, vector.as_pointer())

    return types.CPointer(lanes)(like, size), build
