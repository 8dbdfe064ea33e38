"""The notation of a printed formula, and its evaluation on a table's own columns.

    log-odds of ill = -4.21
        + 0.0312*`resting pulse`
        + 1.87*(pain == "typical")
        + 0.402*missing(`resting pulse`)
    where
    `resting pulse` is held within [48, 131], and a gap counts as 72

A term is Python's arithmetic. It is parsed, never run: names and categories are swapped for
placeholders first, and only the operations that are listed here are carried out.
"""

import ast
import json
import keyword
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from qkzoo.analysis.roc import Array
from qkzoo.errors import InputError

WHERE = "where"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sign", "sin", "cos", "tan")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tanh")},
    "tanh": np.tanh,
    "Abs": np.abs,
    "Min": np.minimum,
    "Max": np.maximum,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_RESERVED = {*_FUNCTIONS, *keyword.kwlist, WHERE, "missing", "lookup"}
_NAME = r"`[^`]*`|[A-Za-z]\w*"
_USERS_TEXT = re.compile(r'`[^`]*`|"(?:[^"\\]|\\.)*"')
_DEFINITION = re.compile(rf"(?:(?:log-odds|score) of )?({_NAME}) = (.*)", re.S)
_LIMITS = re.compile(rf"({_NAME}) is held within \[(.*), (.*)\], and a gap counts as (.*)")


def quoted_name(name: str) -> str:
    """Write a name as it is if it is a plain word, and else between backticks."""
    if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name not in _RESERVED:
        return name
    return "`" + quoted_text(name)[1:-1].replace("`", r"\u0060") + "`"


def quoted_text(text: str) -> str:
    """Write a category as a JSON string, in which nothing breaks a line or steers a terminal."""
    written = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in written)


def evaluate(text: str, frame: pd.DataFrame) -> dict[str, Array]:
    """Return the value of each of a formula's outputs for each row, by the name of its class."""
    outputs, _, definitions = text.partition(f"\n{WHERE}\n")
    scope = _Scope(frame.rename(columns=str))
    with np.errstate(all="ignore"):
        for statement in _statements(definitions):
            if limits := _LIMITS.fullmatch(statement):
                scope.limit(_unquoted(limits[1]), *map(float, limits.groups()[1:]))
            else:
                name, values = scope.defined_by(statement)
                scope.values[name] = values
        return dict(map(scope.defined_by, _statements(outputs)))


def _statements(text: str) -> list[str]:
    """An indented line belongs to the one before."""
    return re.split(r"\n(?! )", text.strip()) if text.strip() else []


def _unquoted(token: str) -> str:
    return str(json.loads(f'"{token[1:-1]}"')) if token[0] in '`"' else token


class _Scope:
    """A table's columns, and what a formula has defined so far."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.values: dict[str, Array] = {}
        self._texts: dict[str, str] = {}  # names and categories, by their placeholders

    def limit(self, name: str, low: float, high: float, fill: float) -> None:
        self.values[name] = np.nan_to_num(self._column(name), nan=fill).clip(low, high)

    def defined_by(self, statement: str) -> tuple[str, Array]:
        if not (match := _DEFINITION.fullmatch(statement)):
            raise InputError(f"{statement[:80]!r} is no line of a formula")
        lines = _USERS_TEXT.sub(self._placeholder, match[2]).split("\n")
        terms = (self._value(ast.parse(line.strip(), mode="eval").body) for line in lines)
        return _unquoted(match[1]), sum(terms, np.zeros(len(self.frame)))

    def _placeholder(self, match: re.Match[str]) -> str:
        self._texts[key := f"_{len(self._texts)}"] = _unquoted(match[0])
        return key

    def _text(self, node: ast.expr | None) -> str:
        if not isinstance(node, ast.Name):
            raise InputError("a formula compares and looks up only columns and categories")
        return self._texts.get(node.id, node.id)

    def _column(self, name: str, categories: list[str] | None = None) -> Array:
        """Return its numbers; or each cell's position in ``categories``, and -1 if it has none."""
        from qkzoo.layers.preprocessing.frames import frame_rows, renumbered  # It imports torch.

        if name not in self.frame.columns:
            raise InputError(f"the data lacks the formula's column {name!r}")
        raw, (own,) = frame_rows(self.frame[[name]])
        return raw[:, 0] if own == categories else renumbered(raw[:, 0], own, categories, name)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number) | float(number)):
                return np.float64(number)
            case ast.Name():
                if (name := self._text(node)) not in self.values:
                    self.values[name] = self._column(name)
                return self.values[name]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._value(operand))
            case ast.BinOp(op=operation) if type(operation) in _OPERATORS:
                return self._chain(node)
            case ast.Compare(column, [ast.Eq()], [category]):
                return (self._column(self._text(column), [self._text(category)]) == 0).astype(float)
            case ast.Call(ast.Name("missing"), [column]):
                return np.isnan(self._column(self._text(column), [])).astype(float)
            case ast.Call(
                ast.Name("lookup"),
                [column, ast.Dict(keys, values)],
                [ast.keyword("other", other), ast.keyword("gap", gap)],
            ):
                positions = self._column(self._text(column), list(map(self._text, keys)))
                table = np.array([self._value(each) for each in (*values, gap, other)])
                return table[np.nan_to_num(positions, nan=-2).astype(int)]
            case ast.Call(ast.Name(name), arguments) if name in _FUNCTIONS:
                return _FUNCTIONS[name](*map(self._value, arguments))
        raise InputError(f"{ast.unparse(node)[:80]!r} is nothing that a formula may hold")

    def _chain(self, node: ast.expr) -> Any:
        """Work out a + b - c ... in a loop, as a long sum would exhaust the stack."""
        steps = []
        while isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            steps.append((_OPERATORS[type(node.op)], node.right))
            node = node.left
        value = self._value(node)
        for operation, operand in reversed(steps):
            value = operation(value, self._value(operand))
        return value
