"""What every figure needs: names that fit it, and its files."""

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_FILES: Any = {
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "svg.fonttype": "none",  # The browser draws the text, and has fonts for every script.
    "svg.hashsalt": "qkzoo",
}
_OPTIONS: dict[str, dict[str, Any]] = {  # Without dates, the same figure gives the same file.
    "svg": {"metadata": dict.fromkeys(("Date", "Creator", "Format", "Type"))},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"dpi": 130},
}


def plain(name: str, longest: int = 48) -> str:
    """Shorten a name, and drop the control characters that SVG cannot hold."""
    text = "".join(character if character.isprintable() else " " for character in name)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def render(figure: Figure, *kinds: str) -> dict[str, bytes]:
    """Return a figure's file of each kind: svg, pdf or png."""
    files = {kind: io.BytesIO() for kind in kinds}
    with matplotlib.rc_context(_FILES), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        if engine := figure.get_layout_engine():  # Laid out here, each file is drawn only once.
            engine.execute(figure)
            figure.set_layout_engine(None)
        for kind, file in files.items():
            figure.savefig(file, format=kind, **_OPTIONS[kind])
    return {kind: file.getvalue() for kind, file in files.items()}
