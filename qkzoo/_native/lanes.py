"""What the KAN and backbone kernels do with the vectors of ``qkzoo.simd``.

``loader`` and ``splatter`` give vectors of other widths, for the operators and ``store``.
Arrays are two-dimensional and C-contiguous, and no index is checked.
"""

# numba's extension classes and decorators have no types.
# mypy: disable-error-code="misc, untyped-decorator"

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qkzoo._native.simd import INT32, WIDTH, Vector, convert

_FUSE = ("contract",)  # Lets LLVM fuse a multiplication with an addition.


def _vector(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), None)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, INT32(lane))
    return vector


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at array[row, column], which are the first three arguments."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    start = builder.mul(args[1], builder.extract_value(array.shape, 1))
    return builder.gep(array.data, [builder.add(start, args[2])])


def loader(width: int) -> Any:
    """Return a function that reads array[row, column : column + width]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _address(context, builder, signature, args)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

    @intrinsic
    def load(_: Any, array: Any, row: Any, column: Any) -> Any:
        return Vector(array.dtype, width)(array, types.intp, types.intp), build

    return load


def splatter(width: int) -> Any:
    """Return a function that copies a float into each of ``width`` lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return convert(context, builder, args[0], signature.args[0], signature.return_type)

    return intrinsic(lambda _, scalar: (Vector(scalar, width)(scalar), build))


load, splat = loader(WIDTH), splatter(WIDTH)


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write the lanes from array[row, column] on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[3], builder.bitcast(address, args[3].type.as_pointer()), align=4)

    return types.void(array, types.intp, types.intp, Vector(array.dtype, lanes.width)), build


@intrinsic
def column(_: Any, array: Any, row: Any, index: Any) -> Any:
    """Read array[row : row + WIDTH, index]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [builder.add(args[1], args[1].type(lane)) for lane in range(WIDTH)]
        addresses = [_address(context, builder, signature, (args[0], r, args[2])) for r in rows]
        return _vector(builder, [builder.load(address) for address in addresses])

    return Vector(array.dtype)(array, types.intp, types.intp), build


@intrinsic
def gather(_: Any, array: Any, row: Any, column: Any, offsets: Any) -> Any:
    """Read array[row, column + offset] for each lane's whole-numbered offset."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        steps = builder.fptosi(args[3], ir.VectorType(INT32, WIDTH))
        lanes = [builder.extract_element(steps, INT32(lane)) for lane in range(WIDTH)]
        return _vector(builder, [builder.load(builder.gep(address, [step])) for step in lanes])

    return Vector(array.dtype)(array, types.intp, types.intp, offsets), build


@intrinsic
def interleave(_: Any, left: Any, right: Any) -> Any:
    """Take lanes from each side in turn, and return them as two vectors."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = [lane + side * WIDTH for lane in range(WIDTH) for side in range(2)]
        masks = map(ir.VectorType(INT32, WIDTH), (order[:WIDTH], order[WIDTH:]))
        halves = [builder.shuffle_vector(*args, mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(left, 2)(left, right), build


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Add up the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, half = args[0], WIDTH // 2
        while half:
            order = ir.Constant(ir.VectorType(INT32, WIDTH), [i ^ half for i in range(WIDTH)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, order))
            half //= 2
        return builder.extract_element(vector, INT32(0))

    return lanes.dtype(lanes), build


@intrinsic
def exp(_: Any, lanes: Any) -> Any:
    """Return e^z, with z clamped to [-80, 80], as 2^n times a short series in z - n ln 2."""
    bits = lanes.dtype.bitwidth
    fraction_bits, exponent_bias, degree = (23, 127, 7) if bits == 32 else (52, 1023, 12)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        z = args[0]
        real, whole = z.type, ir.VectorType(ir.IntType(bits), WIDTH)
        z = builder.select(builder.fcmp_ordered("<", z, real(80.0)), z, real(80.0))
        z = builder.select(builder.fcmp_ordered(">", z, real(-80.0)), z, real(-80.0))

        def fused(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

        biased = fused(z, real(1 / math.log(2)), real(exponent_bias + 0.5))
        exponent = builder.fptosi(biased, ir.VectorType(INT32, WIDTH))
        n = builder.fsub(builder.sitofp(exponent, real), real(float(exponent_bias)))
        rest, series = fused(n, real(-math.log(2)), z), real(0.0)
        for power in range(degree, -1, -1):
            series = fused(series, rest, real(1 / math.factorial(power)))
        scale = builder.shl(builder.zext(exponent, whole), whole(fraction_bits))
        return builder.fmul(series, builder.bitcast(scale, real))

    return lanes(lanes), build


@intrinsic
def registers(_: Any, like: Any, size: Any) -> Any:
    """Reserve ``len(size)`` vectors of an array's dtype, which LLVM can keep in registers."""
    lanes = Vector(like.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(lanes)
        block = cgutils.alloca_once(builder, ir.ArrayType(vector, len(size)))
        return builder.bitcast(block, vector.as_pointer())

    return types.CPointer(lanes)(like, size), build
