"""The shipped recipes, ``<dataset>/<model>.yaml``. The first line of each says what it is."""

from difflib import get_close_matches
from pathlib import Path

_FOLDER = Path(__file__).parent


def recipes() -> dict[str, Path]:
    """Return every recipe's file, by name."""
    files = (path for path in _FOLDER.glob("*/*.yaml") if path.parent.name != "sweeps")
    return dict(sorted((f"{path.parent.name}/{path.stem}", path) for path in files))


def summary(recipe: Path) -> str:
    return recipe.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def find_config(name: str) -> Path:
    """Return the YAML file that is named by its path, or else as a recipe."""
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    known = recipes()
    if recipe := known.get(name.removesuffix(".yaml")):
        return recipe
    nearest = get_close_matches(name.lower(), known, n=1, cutoff=0.4)
    hint = f"did you mean {nearest[0]}? " if nearest else ""
    raise FileNotFoundError(f"{name} is no file and no recipe; {hint}`qkzoo list` shows them all")
