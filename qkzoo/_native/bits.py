"""Counts an integer's bits inside a kernel, in one instruction each."""

# numba's decorators have no types.
# mypy: disable-error-code="untyped-decorator"

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """Return the position of the lowest 1."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.intp(types.intp), build


@intrinsic
def parity(_: Any, number: Any) -> Any:
    """Return the number of 1s, modulo 2."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(builder.ctpop(args[0]), args[0].type(1))

    return types.intp(types.intp), build
