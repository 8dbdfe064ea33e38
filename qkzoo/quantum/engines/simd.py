"""Gives numba kernels a vector of eight floats, with ``+``, ``-`` and ``*``.

LLVM does not vectorise loops that hop through memory by XOR, so the kernels say it outright.
Offsets count elements of a C-contiguous array of any shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from qkzoo.jit import compiled

LANES = 8
Lanes: TypeAlias = Any  # the vector exists only inside kernels

_INT = ir.IntType(32)
_INDICES = ir.VectorType(_INT, LANES)


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel that allocates nothing, and so counts no references."""
    return compiled(function, _nrt=False, no_cfunc_wrapper=True)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a stage that Python never calls. LLVM inlines it many times faster than numba."""
    return compiled(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _convert(context: Any, builder: Any, value: Any, source: Any, target: _Vector) -> Any:
    """Change a vector's precision, or repeat a scalar."""
    vector = context.get_value_type(target)
    if source == target:
        return value
    if isinstance(source, _Vector):
        widens = source.dtype.bitwidth < target.dtype.bitwidth
        return (builder.fpext if widens else builder.fptrunc)(value, vector)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(vector(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, _INDICES([0] * LANES))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    vector = context.get_value_type(_Vector(array.dtype))
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def result(left: Any, right: Any) -> Any:
        return next((side for side in (left, right) if isinstance(side, _Vector)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = zip(args, signature.args, strict=True)
        left, right = (_convert(context, builder, *side, signature.return_type) for side in sides)
        return getattr(builder, instruction)(left, right, flags=["contract", "nsz"])

    type_callable(operation)(lambda context: result)
    for pair in [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]:
        lower_builtin(operation, *pair)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _load(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _Vector(array.dtype)(array, types.intp), emit


def _store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _convert(context, builder, args[2], signature.args[2], _Vector(array.dtype))
        builder.store(vector, _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, value), emit


def _spread(typing: Any, like: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _convert(context, builder, args[1], signature.args[1], signature.return_type)

    return _Vector(like.dtype)(like, value), emit


def _swap(typing: Any, vector: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, mask = args
        if vector.dtype == types.float32 and "+avx2" in context.codegen().magic_tuple()[2]:
            first = builder.insert_element(_INDICES(ir.Undefined), mask, _INT(0))
            masks = builder.shuffle_vector(first, first, _INDICES([0] * LANES))
            sources = builder.xor(masks, _INDICES(list(range(LANES))))
            kind = ir.FunctionType(value.type, [value.type, _INDICES])
            permute = builder.module.declare_intrinsic("llvm.x86.avx2.permps", fnty=kind)
            return builder.call(permute, [value, sources])
        for bit in (1, 2, 4):
            swapped = builder.shuffle_vector(
                value, value, _INDICES([i ^ bit for i in range(LANES)])
            )
            wanted = builder.icmp_unsigned("!=", builder.and_(mask, _INT(bit)), _INT(0))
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
