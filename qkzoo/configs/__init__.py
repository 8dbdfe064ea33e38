"""The shipped recipes and sweeps. The first line of each file says what it is."""

from difflib import get_close_matches
from pathlib import Path

_FOLDER = Path(__file__).parent


def recipes() -> dict[str, Path]:
    """Return every recipe's file, by name."""
    files = (path for path in _FOLDER.glob("*/*.yaml") if path.parent.name != "sweeps")
    return dict(sorted((f"{path.parent.name}/{path.stem}", path) for path in files))


def sweeps() -> dict[str, Path]:
    """Return every shipped sweep's file, by name."""
    return dict(sorted((path.stem, path) for path in _FOLDER.glob("sweeps/*.yaml")))


def summary(file: Path) -> str:
    return file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def find_config(name: str) -> Path:
    """Return the YAML file that is named by its path, or else as a recipe."""
    return _find(name, recipes(), "recipe")


def find_sweep(name: str) -> Path:
    """Return the sweep file that is named by its path, or else as a shipped sweep."""
    return _find(name, sweeps(), "sweep")


def _find(name: str, known: dict[str, Path], kind: str) -> Path:
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    if file := known.get(name.removeprefix("sweeps/").removesuffix(".yaml")):
        return file
    nearest = get_close_matches(name.lower(), known, n=1, cutoff=0.4)
    hint = f"did you mean {nearest[0]}? " if nearest else ""
    raise FileNotFoundError(f"{name} is no file and no {kind}; {hint}`qkzoo list` shows them all")
