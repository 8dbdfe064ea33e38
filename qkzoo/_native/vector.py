"""A vector of floats for numba kernels, on which ``+ - * / >=`` work lane by lane.

LLVM's own vectoriser gives up on loops that hop through memory, and on short ones spends its time
on alias checks and remainders, so the kernels say it outright. It compiles for any CPU. Either side
of an operator may be a scalar, and ``>=`` gives 1.0 or 0.0.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
Lanes: TypeAlias = Any  # annotates a vector, which exists only inside kernels
INT32 = ir.IntType(32)
_FAST = ("contract", "nsz")  # Lets LLVM fuse a multiplication with an addition.


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int = LANES) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def convert(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    """Emit the code that changes a vector's precision, or repeats a scalar."""
    vector = context.get_value_type(target)
    if source == target:
        return value
    if isinstance(source, Vector):
        widens = source.dtype.bitwidth < target.dtype.bitwidth
        return (builder.fpext if widens else builder.fptrunc)(value, vector)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(vector(ir.Undefined), scalar, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, target.width)(0))


def _define(operation: Callable[..., Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    def result(left: Any, right: Any) -> Any:
        return next((side for side in (left, right) if isinstance(side, Vector)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = zip(args, signature.args, strict=True)
        left, right = (convert(context, builder, *side, signature.return_type) for side in sides)
        return instruction(builder, left, right)

    type_callable(operation)(lambda context: result)
    for pair in [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]:
        lower_builtin(operation, *pair)(emit)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.ge, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">=", a, b), a.type))
