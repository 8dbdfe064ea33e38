"""The Kolmogorov-Arnold network: layers and nodes in turn, and what can be done to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.kan import attribution, exchange, pruning
from qkzoo.kan.checks import check_features, sample_rows, whole_number
from qkzoo.kan.layer import MOST_NODES, Basis, KANLayer
from qkzoo.kan.nodes import Nodes
from qkzoo.kan.penalty import Penalty
from qkzoo.kan.symbolic import fitting
from qkzoo.kan.symbolic.formula import Formula


class KAN(nn.Module):
    """Maps (..., width[0]) to (..., width[-1]) through ``KANLayer``s.

    The methods that adapt it work in place and take training inputs. After ``refine``, ``prune``
    or ``fit_symbolic`` some parameters are new, so make a new optimiser. The result loads into
    any KAN that was built with the same arguments.

    Args:
        width: Each level's number of nodes, or its [sum nodes, multiplication nodes].
        grid: The grid's size, or one for each layer.
        k: The B-splines' degree, or one for each layer.
        basis, grid_range, noise_scale: As in ``KANLayer``.
        mult_arity: The number of factors in a multiplication node, or for each level a list
            with one for each such node.

    Attributes:
        layers: The ``KANLayer``s. Their outputs are the subnodes.
        nodes: The ``Nodes`` after each layer.
        in_features: The number of columns that the model takes, which pruning does not change.
        columns: Which of them the first layer reads.
    """

    def __init__(
        self,
        width: Sequence[int | Sequence[int]],
        grid: int | Sequence[int] = 5,
        k: int | Sequence[int] = 3,
        basis: Basis = "bspline",
        grid_range: tuple[float, float] = (-1.0, 1.0),
        noise_scale: float = 0.3,
        mult_arity: int | Sequence[Sequence[int]] = 2,
    ) -> None:
        super().__init__()
        levels = _parse_width(width, mult_arity)
        depth = len(levels) - 1
        sizes, degrees = _per_layer("grid", grid, depth), _per_layer("k", k, depth)
        layers = (
            KANLayer(len(before), sum(after), size, degree, basis, grid_range, noise_scale)
            for before, after, size, degree in zip(levels, levels[1:], sizes, degrees, strict=False)
        )
        self.layers = cast(Sequence[KANLayer], nn.ModuleList(layers))
        self.nodes = cast(Sequence[Nodes], nn.ModuleList(map(Nodes, levels[1:])))
        self.in_features = len(levels[0])
        self.columns = torch.arange(self.in_features)
        self.accepts_wider = False  # For pykan's pruned models, which forget their input's width.
        self._built = [(len(level), sum(level)) for level in levels]

    @property
    def out_features(self) -> int:
        return len(self.nodes[-1].arities)

    @property
    def width(self) -> list[int | list[int]]:
        """The present width, in the constructor's notation."""
        levels = [[n.sums, n.products] if n.products else n.sums for n in self.nodes]
        return [len(self.columns), *levels]

    def column_names(self, names: Sequence[str] | None = None) -> list[str]:
        """Check that there is a name for each original column, or make up x_1, x_2, ..."""
        if names is None:
            return [f"x_{column + 1}" for column in range(self.in_features)]
        if isinstance(names, str) or not self._takes(len(names)):
            raise InputError(f"names must name {self.in_features} columns, got {names!r:.200}")
        return [str(name) for name in names]

    def forward(self, x: Tensor) -> Tensor:
        x = self._select(x)
        for layer, nodes in zip(self.layers, self.nodes, strict=True):
            x = nodes.forward(layer(x))  # Not nodes(...): most have nothing to do.
        return x

    def forward_with_penalty(self, x: Tensor, penalty: Penalty) -> tuple[Tensor, Tensor]:
        """Return the output and the regulariser's value, to be added to the loss."""
        x, values = self._select(x), []
        for layer, nodes in zip(self.layers, self.nodes, strict=True):
            subnodes, value = layer.forward_with_penalty(x, penalty)
            x = nodes.forward(subnodes)
            values.append(value)
        return x, sum(values[1:], values[0])

    def layer_inputs(self, x: Tensor) -> Iterator[Tensor]:
        """Yield each layer's input, (samples, inputs), without gradients.

        A layer runs after its input has been yielded, so a change to it reaches those after it.
        """
        x = sample_rows(self._select(x))
        yield (x := x.to(torch.promote_types(x.dtype, self.layers[0].coef.dtype)))
        for layer, nodes in zip(self.layers[:-1], self.nodes, strict=False):
            with torch.no_grad():
                x = nodes(layer(x))
            yield x

    def update_grid(self, x: Tensor, uniformity: float = 0.02) -> None:
        """Move every layer's knots to the quantiles of its input, keeping the function on x."""
        for layer, inputs in zip(self.layers, self.layer_inputs(x), strict=True):
            layer.update_grid(inputs, uniformity)

    def refine(self, x: Tensor, grid: int) -> None:
        """Give every layer a grid of this size, keeping the function on x."""
        for layer, inputs in zip(self.layers, self.layer_inputs(x), strict=True):
            layer.refine(inputs, grid)

    def attribute(self, x: Tensor) -> attribution.Attribution:
        """Score how much each input, node and edge moves the output over x, as pykan does."""
        return attribution.attribute(self, x)

    def prune(
        self,
        x: Tensor,
        inputs: float = 0.01,
        nodes: float = 0.01,
        edges: float = 0.03,
        fan_in: int | Sequence[int | None] | None = None,
    ) -> None:
        """Remove what scores no more than these thresholds, and whatever that leaves unconnected.

        A removed edge is replaced by its mean over x, and every output keeps a path to an input.

        Args:
            x: Training inputs.
            inputs, nodes, edges: The thresholds for inputs, hidden nodes and edges.
            fan_in: The most edges that a subnode keeps, or one such cap (or None) for each layer.
        """
        caps = _per_layer("fan_in", fan_in, len(self.layers))
        pruning.prune(self, x, inputs, nodes, edges, caps)

    def fit_symbolic(
        self,
        x: Tensor,
        functions: Sequence[str] | None = None,
        min_r2: float = 0.0,
        simplicity: float = 0.3,
        edges: Iterable[tuple[int, int, int]] | None = None,
    ) -> list[fitting.EdgeFit]:
        """Replace curves by c f(a x + b) + d, whose four numbers can then be trained.

        Args:
            x: Training inputs. Beyond 2,048, weighted quantiles stand for them.
            functions: The names that f is chosen from; by default all of ``FUNCTIONS``.
            min_r2: An edge that no function fits this well keeps its curve.
            simplicity: From 0 for the closest fit, to 1 for the simplest that reaches ``min_r2``.
            edges: The (layer, input, output) of those to fit; by default every remaining curve.

        Returns:
            The best fit of each edge that was tried.
        """
        return fitting.fit_symbolic(self, x, functions, min_r2, simplicity, edges)

    def formula(
        self,
        names: Sequence[str] | None = None,
        mean: Tensor | None = None,
        std: Tensor | None = None,
    ) -> Formula:
        """Write the whole model out, for SymPy and LaTeX.

        Args:
            names: One for each of the original columns; by default x_1, x_2, ...
            mean, std: If the model is fed (x - mean) / std, these give the formula in terms of x.
        """
        return Formula.of(self, names, mean, std)

    @classmethod
    def from_pykan(cls, model: Any) -> "KAN":
        """Copy a pykan model, with its grids, masks, symbolic edges and pruned inputs."""
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            kan = cls(**exchange.arguments_of(model))
        exchange.copy_from_pykan(kan.to(model.act_fun[0].coef), model)
        return kan

    def to_pykan(self) -> Any:
        """Copy this model into a pykan one, which writes no files."""
        return exchange.to_pykan(self)

    def get_extra_state(self) -> Tensor:
        header = [self.in_features, self.accepts_wider, *(n for size in self._built for n in size)]
        return torch.cat([torch.tensor(header), self.columns.cpu()])

    def set_extra_state(self, state: Tensor) -> None:
        self.in_features, self.accepts_wider = int(state[0]), bool(state[1])
        self.columns = state[2 + 2 * len(self._built) :].clone()

    def _takes(self, columns: int) -> bool:
        return columns >= self.in_features if self.accepts_wider else columns == self.in_features

    def _select(self, x: Tensor) -> Tensor:
        if not (isinstance(x, Tensor) and x.ndim and self._takes(x.shape[-1])):
            check_features(x, self.in_features)
        if self.columns.numel() == x.shape[-1]:
            return x
        return x.index_select(-1, self.columns.to(x.device))

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *args: Any) -> None:
        """Take on the widths of a checkpoint that was pruned from a model like this one."""
        header = slice(2, 2 + 2 * len(self._built))
        saved = state.get(f"{prefix}_extra_state")
        if saved is not None and saved[header].tolist() == self.get_extra_state()[header].tolist():
            for index, layer in enumerate(self.layers):
                mask = state.get(f"{prefix}layers.{index}.mask")
                if mask is not None and mask.shape != layer.mask.shape:
                    layer.set_symbolic_edges([])
                    layer.keep(*(torch.zeros(size, dtype=torch.long) for size in mask.shape))
        super()._load_from_state_dict(state, prefix, *args)


def _parse_width(
    width: Sequence[int | Sequence[int]], mult_arity: int | Sequence[Sequence[int]]
) -> list[list[int]]:
    """Return each level's nodes, as their numbers of factors."""
    if not isinstance(width, Sequence) or len(width) < 2:
        raise InputError(f"width must list at least the inputs and the outputs, got {width!r}")
    if isinstance(mult_arity, Sequence) and len(mult_arity) != len(width):
        raise InputError(f"mult_arity must have {len(width)} lists, as width, got {mult_arity!r}")
    levels = []
    for index, level in enumerate(width):
        name = f"width[{index}]"
        if not isinstance(level, Sequence):
            level = (whole_number(name, level, 1, MOST_NODES), 0)
        counts = [whole_number(f"each count in {name}", count, 0, MOST_NODES) for count in level]
        if len(counts) != 2 or sum(counts) == 0:
            raise InputError(f"{name} must be [sums, products], not both 0, got {level!r}")
        sums, products = counts
        if index == 0 and products:
            raise InputError(f"width[0] is the inputs, and cannot multiply; got {level!r}")
        arities = mult_arity[index] if isinstance(mult_arity, Sequence) else [mult_arity] * products
        if not isinstance(arities, Sequence) or len(arities) != products:
            raise InputError(f"mult_arity[{index}] must list {products} arities, got {arities!r}")
        checked = {arity: whole_number("mult_arity", arity, 2) for arity in set(arities)}
        levels.append([1] * sums + [checked[arity] for arity in arities])
    return levels


def _per_layer(name: str, value: Any, depth: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value] * depth
    if len(values) != depth:
        raise InputError(f"{name} must be one value or {depth}, one a layer; got {value!r}")
    return values
