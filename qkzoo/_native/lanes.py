"""What kernels compute from vectors, beyond the operators: shuffles, sums, rounding and exp."""

# numba's decorators have no types.
# mypy: disable-error-code="untyped-decorator"

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qkzoo._native.vector import INT32, LANES

_FUSE = ("contract",)  # Lets LLVM fuse a multiplication with an addition.
_INDICES = ir.VectorType(INT32, LANES)


@intrinsic
def swap(_: Any, vector: Any, mask: Any) -> Any:
    """Give lane l the value of lane l ^ mask."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, mask = args
        if vector.dtype == types.float32 and "+avx2" in context.codegen().magic_tuple()[2]:
            first = builder.insert_element(_INDICES(ir.Undefined), mask, INT32(0))
            masks = builder.shuffle_vector(first, first, _INDICES([0] * LANES))
            sources = builder.xor(masks, _INDICES(list(range(LANES))))
            kind = ir.FunctionType(value.type, [value.type, _INDICES])
            permute = builder.module.declare_intrinsic("llvm.x86.avx2.permps", fnty=kind)
            return builder.call(permute, [value, sources])
        for bit in (1, 2, 4):
            swapped = builder.shuffle_vector(
                value, value, _INDICES([i ^ bit for i in range(LANES)])
            )
            wanted = builder.icmp_unsigned("!=", builder.and_(mask, INT32(bit)), INT32(0))
            value = builder.select(wanted, swapped, value)
        return value

    return vector(vector, types.int32), build


@intrinsic
def nearest(_: Any, vector: Any) -> Any:
    """Round to whole numbers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.rint.v{LANES}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), args)

    return vector(vector), build


@intrinsic
def interleave(_: Any, left: Any, right: Any) -> Any:
    """Take lanes from each side in turn, and return them as two vectors."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = [lane + side * LANES for lane in range(LANES) for side in range(2)]
        masks = map(_INDICES, (order[:LANES], order[LANES:]))
        halves = [builder.shuffle_vector(*args, mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(left, 2)(left, right), build


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Add up the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, half = args[0], LANES // 2
        while half:
            order = ir.Constant(_INDICES, [i ^ half for i in range(LANES)])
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
        real, whole = z.type, ir.VectorType(ir.IntType(bits), LANES)
        z = builder.select(builder.fcmp_ordered("<", z, real(80.0)), z, real(80.0))
        z = builder.select(builder.fcmp_ordered(">", z, real(-80.0)), z, real(-80.0))

        def fused(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

        biased = fused(z, real(1 / math.log(2)), real(exponent_bias + 0.5))
        exponent = builder.fptosi(biased, _INDICES)
        n = builder.fsub(builder.sitofp(exponent, real), real(float(exponent_bias)))
        rest, series = fused(n, real(-math.log(2)), z), real(0.0)
        for power in range(degree, -1, -1):
            series = fused(series, rest, real(1 / math.factorial(power)))
        scale = builder.shl(builder.zext(exponent, whole), whole(fraction_bits))
        return builder.fmul(series, builder.bitcast(scale, real))

    return lanes(lanes), build
