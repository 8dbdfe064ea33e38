"""What the circuit kernels do with the vectors of ``qkzoo.simd``.

Offsets count elements of a C-contiguous array of any shape, and are not checked.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qkzoo._native.jit import compiled
from qkzoo._native.simd import INT32, WIDTH, Vector, convert

LANES = WIDTH
Lanes: TypeAlias = Any  # the vector exists only inside kernels

_INDICES = ir.VectorType(INT32, LANES)


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel that allocates nothing, and so counts no references."""
    return compiled(function, _nrt=False, no_cfunc_wrapper=True)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a stage that Python never calls. LLVM inlines it many times faster than numba."""
    return compiled(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    vector = context.get_value_type(Vector(array.dtype))
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _load(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return Vector(array.dtype)(array, types.intp), emit


def _store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = convert(context, builder, args[2], signature.args[2], Vector(array.dtype))
        builder.store(vector, _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, value), emit


def _spread(typing: Any, like: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return convert(context, builder, args[1], signature.args[1], signature.return_type)

    return Vector(like.dtype)(like, value), emit


def _swap(typing: Any, vector: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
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

    return vector(vector, types.int32), emit


def _nearest(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.rint.v{LANES}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), args)

    return vector(vector), emit


def _lowest_bit(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.intp(types.intp), emit


def _parity(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(builder.ctpop(args[0]), args[0].type(1))

    return types.intp(types.intp), emit


load = intrinsic(_load)  # load(array, offset)
store = intrinsic(_store)  # store(array, offset, vector or scalar)
spread = intrinsic(_spread)  # spread(array, vector or scalar): a vector in the array's precision
swap = intrinsic(_swap)  # swap(vector, mask): lane l takes the value of lane l ^ mask
nearest = intrinsic(_nearest)  # nearest(vector): rounded to whole numbers
lowest_bit = intrinsic(_lowest_bit)  # lowest_bit(integer): the position of the lowest 1
parity = intrinsic(_parity)  # parity(integer): the number of 1s, modulo 2
