"""The checkpoint format: Lightning's, of tensors and builtins, with a ``qkzoo`` entry."""

import io
import pickle
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import torch
import yaml

from qkzoo.errors import InputError

FORMAT = 2  # Format 1 lacks the fields of Provenance from pixel_ranges on.
# The sections of a stored config that are built again; the others are only a record.
REBUILT = ("model", "data")


@dataclass(frozen=True)
class Provenance:
    """What a model was built from and trained on.

    ``seen`` holds a digest of each sample of its "train" and its "val" part. ``encoder`` is the
    state of a table's ``TableEncoder``; ``input_shape`` and ``feature_names`` are then those of the
    features that it makes, and ``column_names`` are the table's own.
    """

    config: dict[str, Any]
    input_shape: list[int]
    class_names: list[str]
    feature_names: list[str] | None = None
    data_fingerprint: str | None = None
    split_fingerprint: str | None = None  # without the inputs, which machines may round otherwise
    # The black and white of deep image files. Without any, every file is rounded to 8 bits.
    pixel_ranges: dict[str, list[float]] = field(default_factory=dict)
    data_digest: str | None = None  # of all the data, where the fingerprint reads a part
    sample_means: list[float] | None = None  # of some samples, to tell their order if values round
    seen: dict[str, torch.Tensor] | None = field(default=None, compare=False, repr=False)
    positive: str | int | None = None  # the class of interest, if ``data.positive`` named one
    threshold: float | None = None  # its log-odds at the operating point, if there is one
    frozen: list[str] | None = None  # the names of the parameters that were not trained
    encoder: dict[str, Any] | None = field(default=None, compare=False, repr=False)
    file_columns: list[str] | None = None  # all of a table's file, to read rows without a header

    @property
    def column_names(self) -> list[str] | None:
        return self.feature_names if self.encoder is None else self.encoder["columns"]

    @property
    def categorical_columns(self) -> list[str]:
        pairs = zip(
            self.column_names or (), (self.encoder or {}).get("categories", ()), strict=False
        )
        return [name for name, categories in pairs if categories is not None]

    @property
    def raw_shape(self) -> tuple[int, ...]:
        """The shape of one sample, before any encoder."""
        encoder = self.encoder
        return tuple(self.input_shape) if encoder is None else (len(encoder["categories"]),)

    @property
    def precision(self) -> str | int | None:
        precision: str | int | None = self.config.get("trainer", {}).get("precision")
        return precision

    @property
    def frozen_parts(self) -> list[str]:
        """What was not trained. In format 1, only a stage's step Freeze tells of that."""
        if self.frozen is not None:
            return self.frozen
        step = self.config.get("step") or {}
        is_freeze = step.get("class_path", "").endswith(".Freeze")
        return list(step["init_args"]["modules"]) if is_freeze else []

    def after_training_on(self, **data: Any) -> Self:
        """Take on a dataset's description, and go on remembering any earlier samples."""
        later = replace(self, **data)
        if self.seen is None or later.seen is None:
            return later
        seen = {}
        for part, digests in later.seen.items():
            only_earlier = self.seen[part][~torch.isin(self.seen[part], digests)]
            seen[part] = torch.cat([digests, only_earlier]).sort().values
        return replace(later, seen=seen)

    def entry(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


@dataclass(frozen=True)
class Checkpoint:
    provenance: Provenance
    state_dict: dict[str, Any]
    resumable: bool  # whether it holds the optimiser and the loop's progress too
    # In place of weights: a scikit-learn model's skops file, and how its inputs are prepared.
    scikit_learn: dict[str, Any] | None = None
    trust: Sequence[str] = ()  # the modules that this file may name

    @property
    def rebuilt(self) -> dict[str, Any]:
        """The sections of its config that are built again. A scikit-learn model is only loaded."""
        config, sections = self.provenance.config, ("data",) if self.scikit_learn else REBUILT
        return {section: config[section] for section in sections if section in config}


def serialize(content: dict[str, Any]) -> bytes:
    """Return the file of what Lightning would save."""
    torch.save(content, file := io.BytesIO())
    return file.getvalue()


def with_threshold(file: bytes, threshold: float | None) -> bytes:
    """Return a checkpoint of this process, with another threshold in it."""
    content = torch.load(io.BytesIO(file), map_location="cpu", weights_only=True)
    content["qkzoo"]["threshold"] = threshold
    return serialize(content)


def deserialize(file: bytes) -> Checkpoint:
    """Read the checkpoint of a result. The caller builds its model from a config of its own."""
    return _parse(io.BytesIO(file), "the checkpoint")


def read_checkpoint(path: str | Path, trust: Sequence[str] | None = ()) -> Checkpoint:
    """Read a checkpoint without running any code that it names.

    Args:
        path: The file.
        trust: Modules, besides qkzoo, whose classes and functions the checkpoint may name.
            None skips that check, for a caller that takes only the weights.
    """
    if not Path(path).is_file():
        folder = Path(path) if Path(path).is_dir() else Path(path).parent
        near = (file for up in ("", "*/", "*/*/") for file in sorted(folder.glob(f"{up}best.ckpt")))
        hint = next(near, "RUN/best.ckpt (of a scikit-learn model, only `qkzoo fit` writes one)")
        raise FileNotFoundError(f"there is no checkpoint file at {path}; try {hint}")
    checkpoint = _parse(path, path)
    if trust is None:
        return checkpoint
    _check_imports(path, checkpoint.rebuilt, trust)
    return replace(checkpoint, trust=tuple(trust))


def _parse(file: str | Path | io.BytesIO, path: str | Path) -> Checkpoint:
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
        entry = dict(content.get("qkzoo"))
        version = entry.pop("format")
    except (
        *(pickle.UnpicklingError, zipfile.BadZipFile, EOFError, OSError, RuntimeError),
        *(AttributeError, LookupError, TypeError, ValueError),
    ) as error:
        raise InputError(
            f"{path} is damaged or is not a qkzoo checkpoint; use a best.ckpt from `qkzoo fit`"
        ) from error
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has format {version}, and this qkzoo reads up to {FORMAT}; upgrade qkzoo"
        )
    weights, resumable = content["state_dict"], "optimizer_states" in content
    return Checkpoint(Provenance(**entry), weights, resumable, content.get("scikit_learn"))


def _check_imports(path: str | Path, sections: dict[str, Any], trust: Sequence[str]) -> None:
    def trusted(name: str) -> bool:
        return any(f"{name}.".startswith(f"{module}.") for module in ("qkzoo", *trust))

    for name in _imports(list(sections.values())):
        if "#" in name:
            raise InputError(
                f"{path} names {name}, which cannot be imported, as a lambda or a closure cannot; "
                "define the function at the top level of a module or notebook, and train again"
            )
        if trusted(name):
            try:  # A trusted module's attributes include whatever it has imported.
                found = resolve_name(name)
                found = found.func if isinstance(found, partial) else found
                name = f"{found.__module__}.{found.__name__}"
            except (ImportError, AttributeError, ValueError) as error:
                raise InputError(
                    f"{path} names {name}, which cannot be imported ({error}); "
                    "run from the folder that holds it, or put that on PYTHONPATH"
                ) from error
        if not trusted(name):
            raise InputError(
                f"{path} names {name}, which is not part of qkzoo; "
                f"if that is your own code, allow it with --trust {name.rpartition('.')[0]}"
            )


def _imports(specs: list[Any]) -> Iterator[str]:
    """Yield every import path in some ``class_path`` specifications, at any depth."""
    for spec in specs:
        if isinstance(spec, str):  # The parser reads a bare string as a class path.
            yield spec
        yield from _nested_imports(spec)


def _nested_imports(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            # A circuit may be given by its import path alone.
            is_circuit = str(key).rpartition(".")[2] == "circuit" and isinstance(item, str)
            if str(key).endswith("class_path") or (is_circuit and "." in item):
                yield str(item)
            yield from _nested_imports(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _nested_imports(item)
    elif isinstance(value, str) and ":" in value:  # The parser reads such text as a mapping.
        with suppress(yaml.YAMLError, ValueError):
            if isinstance(content := yaml.safe_load(value), dict | list):
                yield from _nested_imports(content)
