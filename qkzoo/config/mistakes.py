"""Cuts the parser's errors to their cause, and guesses what the user meant."""

import inspect
import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any

from qkzoo.references import resolve

_BOILERPLATE = re.compile(
    r"Union subtypes|^Subtypes:|^Errors:|'NoneType'>$|^Expected a path but|^Given value type"
    r"|^Given value: (Namespace|NestedArg|\{)"
    r"|subclass of (ReduceLROnPlateau|Baseline|ClassifierMixin)"
)


def concise(message: str) -> str:
    """Keep the cause of one of the parser's errors, without its account of every type it tried."""
    lines = (line.strip(" -") for line in message.splitlines())
    text = " ".join(dict.fromkeys(line for line in lines if not _BOILERPLATE.search(line)))
    text = re.sub(r"Parser key \"(.*?)\"|Problem with given class_path '(.*?)'", r"\1\2", text)
    # A scikit-learn class is rightly no Classifier, if there is another cause.
    text = re.sub(
        r"Import path \S+ does not correspond to a subclass of Classifier (?=\S)", "", text
    )
    unknown = r"Expected a dot import path string: (\S+)( Given value: \S+)?"
    # A model is tried as each kind of model, and all but its own kind find no such class.
    has_other_cause = re.sub(rf"^\w+:|{unknown}", "", text).strip()
    text = re.sub(unknown, "" if has_other_cause else r"no class is named \1", text).strip()
    return re.sub(r"<class '(?:.*?\.)?(\w+)'>|typing\.Literal", r"\1", text)


def advise(cause: str, options: Iterable[str], bases: dict[str, Sequence[type]]) -> str | None:
    """Name the way out of a ``concise`` error.

    Args:
        options: Those that the command takes whatever its classes.
        bases: By section, the classes that its own must derive from.
    """
    classes = {
        section: {name: list(inspect.signature(kind).parameters) for name, kind in named.items()}
        for section, kinds in bases.items()
        if (named := _concrete(kinds))
    }
    if (found := re.match(r"(\w+):.*no class is named", cause)) and found[1] in classes:
        return f"choose from {', '.join(classes[found[1]])}, or give an import path"
    if re.search("Expected a (list|tuple|Sequence|Iterable)", cause, re.IGNORECASE):
        return "write a list in brackets, as '[a]' or '[a, b]'"
    if re.match(r"unrecognized arguments: [^-]", cause):
        return "name a recipe or a YAML file with --config"
    if not (found := re.search(r"(?:[Oo]ption '|unrecognized arguments: --)([\w.-]+)", cause)):
        return None
    typed, section = found[1].rpartition(".")[2].replace("-", "_"), cause.partition(":")[0]
    if owners := [name for name, known in classes.get(section, {}).items() if typed in known]:
        return f"choose a class that takes it with --{section}: {', '.join(owners)}"
    sections = [section] if section in classes else ["model", "data", "optimizer"]
    nested = (f"{s}.{name}" for s in sections for known in classes[s].values() for name in known)
    likeness = {
        option: SequenceMatcher(None, typed, option.rpartition(".")[2]).ratio()
        for option in (*(() if section in classes else options), *nested)
    }
    nearest = max(likeness, key=likeness.__getitem__)
    return f"did you mean --{nearest}?" if likeness[nearest] >= 0.7 else None


def find_class(name: str, bases: Sequence[type]) -> type | None:
    """Return the class of an import path, or of a bare name among those below some bases."""
    try:
        found = resolve(name) if "." in name else _concrete(bases).get(name)
    except (ImportError, AttributeError, ValueError):  # The parser will say so.
        return None
    return found if isinstance(found, type) else None


def _concrete(bases: Sequence[Any]) -> dict[str, type]:
    """Return each public class below some bases, by its name."""
    found: dict[str, type] = {}
    for kind in (child for base in bases for child in base.__subclasses__()):
        found |= _concrete([kind])
        if not inspect.isabstract(kind) and not kind.__name__.startswith("_"):
            found[kind.__name__] = kind
    return dict(sorted(found.items()))
