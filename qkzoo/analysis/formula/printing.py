"""Prints a KAN's formula with rounded numbers, as text in our notation and as LaTeX."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy
import torch
from sympy.printing.latex import LatexPrinter
from sympy.printing.printer import Printer
from sympy.printing.str import StrPrinter

from qkzoo.analysis.formula.notation import WHERE, quoted_name, quoted_text
from qkzoo.kan.symbolic.formula import Expr, Formula, latex_node, latex_text
from qkzoo.layers.preprocessing.table import TableEncoder

_DATA_DIGITS = 7  # at least, for a column's limits: they are cells of the table
_ALL_DIGITS = 17
_SHIFTED = sympy.Function("shifted")  # x + b, which SymPy would multiply out


@dataclass(frozen=True)
class FormulaWriter:
    """Writes one formula out, to any number of significant digits.

    Args:
        formula: In terms of the features that the model takes.
        encoder: What makes those features of a table's columns, if it is a table.
        class_names: The data's.
        positive: Of two classes, the one whose log-odds are written.
    """

    formula: Formula
    encoder: TableEncoder | None
    class_names: Sequence[str]
    positive: int | None

    @cached_property
    def columns(self) -> list[str]:
        """The data's columns that the formula reads."""
        if (encoder := self.encoder) is None:
            return [self.formula.symbols[k].name for k in self._features]
        sources = dict.fromkeys(encoder.sources[k] for k in self._features)
        return [encoder.column_names[source] for source in sources]

    def text(self, digits: int) -> str:
        outputs, definitions = self._statements(_TextStyle(digits))
        return "\n".join([*outputs, *[WHERE] * bool(definitions), *definitions])

    def latex(self, digits: int) -> str:
        outputs, definitions = self._statements(_LatexStyle(digits))
        lines = [*outputs, *[rf"\text{{{WHERE}}}"] * bool(definitions), *definitions]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    @cached_property
    def _features(self) -> list[int]:
        lines = (*self.formula.outputs, *(value for _, value in self.formula.hidden))
        used = set().union(*(line.atoms(sympy.Symbol) for line in lines))
        return [k for k, symbol in enumerate(self.formula.symbols) if symbol in used]

    @cached_property
    def _outputs(self) -> list[tuple[str, str, list[Expr]]]:
        """Each output's kind, class and terms."""
        if len(outputs := self.formula.outputs) > 1:
            pairs = zip(self.class_names, outputs, strict=True)
            return [("score", name, _terms(output)) for name, output in pairs]
        assert self.positive is not None
        odds = outputs[0] if self.positive else -outputs[0]
        return [("log-odds", self.class_names[self.positive], _terms(odds))]

    @cached_property
    def _hidden(self) -> list[tuple[Expr, list[Expr]]]:
        return [(symbol, _terms(value)) for symbol, value in self.formula.hidden]

    def _statements(self, style: "_Style") -> tuple[list[str], list[str]]:
        """Return the outputs, and the definitions that they rest on."""
        definitions = [line for k in self._features for line in self._spell_feature(k, style)]
        for symbol, terms in self._hidden:
            style.spellings[symbol] = style.node(symbol.name)
            definitions.append(_equation(style, style.spellings[symbol], terms))
        outputs = [
            _equation(style, style.output.format(kind, style.name(name)), terms)
            for kind, name, terms in self._outputs
        ]
        return outputs, definitions

    def _spell_feature(self, k: int, style: "_Style") -> Iterator[str]:
        """Tell the style how to write a feature, and yield the definition that this needs."""
        symbol, encoder = self.formula.symbols[k], self.encoder
        if encoder is None:
            style.spellings[symbol] = style.name(symbol.name)
            return
        column = style.name(encoder.column_names[encoder.sources[k]])
        if encoder.kinds[k] == "number":
            scale, spelling = encoder.numbers[k], column
            if scale.offset:
                shift = _signed(style.number(-scale.offset, _ALL_DIGITS))
                spelling = style.brackets.format(f"{column} {shift}")
            if scale.unit != 1:
                spelling = style.brackets.format(
                    style.product.format(style.number(1 / scale.unit), spelling)
                )
            style.spellings[symbol] = spelling
            digits = _ALL_DIGITS if scale.offset else max(style.digits, _DATA_DIGITS)
            limits = (style.number(v, digits) for v in (*_reach(encoder, k), scale.fill))
            yield style.limits.format(column, *limits)
            return
        gap, other, by_category = 1.0, 0.0, {}
        if encoder.kinds[k] != "gap":
            lookup = encoder.lookups[encoder.positions("category", "rate").index(k)]
            gap, other, *values = lookup.tolist()
            known = zip(encoder.categories[encoder.sources[k]] or (), values, strict=True)
            by_category = {style.category(name): v for name, v in known if v != other}
        if (gap, other) == (1, 0) and not by_category:
            style.spellings[symbol] = style.missing.format(column)
        elif (gap, other, *by_category.values()) == (0, 0, 1):
            style.spellings[symbol] = style.equals.format(column, *by_category)
        else:
            style.spellings[symbol] = name = style.name(encoder.names[k])
            table = ", ".join(f"{key}: {style.number(v)}" for key, v in by_category.items())
            yield style.lookup.format(name, column, table, style.number(other), style.number(gap))


def _reach(encoder: TableEncoder, feature: int) -> list[float]:
    """Return the least and the most that the encoder makes of a number, in the column's units."""
    scale = encoder.numbers[feature]
    rows = torch.zeros(2, len(encoder.categories), dtype=torch.float64)
    rows[:, encoder.sources[feature]] = rows.new_tensor([scale.least, scale.most])
    return list((scale.offset + scale.unit * encoder(rows)[:, feature]).tolist())


def _terms(expression: Expr) -> list[Expr]:
    """Split a sum, with its constant first. Within a term, a x + b becomes a (x + b / a)."""
    terms = []
    for term in sympy.Add.make_args(expression):
        shifts = {}
        # SymPy takes very long to rebuild a Min, as a spline's terms have.
        for inner in () if term.has(sympy.Min) else term.atoms(sympy.Add):
            b, rest = inner.as_coeff_Add()
            a, x = rest.as_coeff_Mul()
            if x.is_Symbol and b:
                shifts[inner] = a * _SHIFTED(x, b / a)
        terms.append(term.xreplace(shifts))
    return sorted(terms, key=lambda term: not term.is_Number)


def _equation(style: "_Style", left: str, terms: list[Expr]) -> str:
    first, *others = (style.doprint(term) for term in terms)
    return style.next_term.join([style.equation.format(left, first), *map(_signed, others)])


def _signed(term: str) -> str:
    return f"- {term[1:].lstrip()}" if term.startswith("-") else f"+ {term}"


class _Style(Printer, ABC):  # type: ignore[misc]
    """What the printers of text and of LaTeX share. Each has these ``str.format`` templates."""

    equation: str
    next_term: str
    output: str
    brackets: str
    product: str
    missing: str
    equals: str
    limits: str
    lookup: str

    def __init__(self, digits: int) -> None:
        super().__init__({"order": "none"})
        self.digits = digits
        self.spellings: dict[Expr, str] = {}

    @abstractmethod
    def name(self, name: str) -> str:
        """Write the name of a column or a class."""

    @abstractmethod
    def category(self, category: str) -> str: ...

    def node(self, name: str) -> str:
        return name

    def number(self, value: float, digits: int | None = None) -> str:
        return repr(float(f"{value:.{digits or self.digits}g}")).removesuffix(".0")

    def _print_Float(self, number: Expr) -> str:
        return self.number(float(number))

    def _print_Symbol(self, symbol: Expr) -> str:
        return self.spellings[symbol]

    def _print_Function(self, function: Expr, **power: str) -> str:
        if function.func != _SHIFTED:
            return str(super()._print_Function(function, **power))
        x, b = function.args
        shifted = self.brackets.format(f"{self.spellings[x]} {_signed(self.number(float(b)))}")
        return f"{shifted}^{{{power['exp']}}}" if power else shifted  # Only LaTeX passes one.


class _TextStyle(_Style, StrPrinter):  # type: ignore[misc]
    equation = "{} = {}"
    next_term = "\n    "
    output = "{} of {}"
    brackets = "({})"
    product = "{}*{}"
    missing = "missing({})"
    equals = "({} == {})"
    limits = "{} is held within [{}, {}], and a gap counts as {}"
    lookup = "{} = lookup({}, {{{}}}, other={}, gap={})"

    def _print_Function(self, function: Expr, **power: str) -> str:
        if function.args[0].func == _SHIFTED:  # It brings its own brackets.
            return f"{function.func.__name__}{self._print(function.args[0])}"
        return super()._print_Function(function)

    def name(self, name: str) -> str:
        return quoted_name(name)

    def category(self, category: str) -> str:
        return quoted_text(category)


class _LatexStyle(_Style, LatexPrinter):  # type: ignore[misc]
    equation = "{} &= {}"
    next_term = " \\\\\n&\\quad "
    output = r"\text{{{} of }}{}"
    brackets = r"\left({}\right)"
    product = r"{} \cdot {}"
    missing = r"\left[{}\text{{ is missing}}\right]"
    equals = r"\left[{} = {}\right]"
    limits = r"{} &\text{{ is held within }} [{}, {}] \text{{, and a gap counts as }} {}"
    lookup = r"{} &= \operatorname{{lookup}}({}, \{{{}\}}, \text{{other}}={}, \text{{gap}}={})"

    def __init__(self, digits: int) -> None:
        super().__init__(digits)
        self._settings["mul_symbol_latex"] = r" \cdot "

    def name(self, name: str) -> str:
        # A column that is named 1 must not look like a number.
        return latex_text(name if any(map(str.isalpha, name)) else f"``{name}''")

    def category(self, category: str) -> str:
        return latex_text(category)

    def node(self, name: str) -> str:
        return latex_node(name)

    def number(self, value: float, digits: int | None = None) -> str:
        mantissa, _, exponent = super().number(value, digits).partition("e")
        return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa
