"""A 64-bit digest of each sample, by which copies and changed data are recognised."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

_VALUES_AT_ONCE = 2**22  # A memory-mapped dataset may not fit in memory.
_PROBED_ROWS = 2000
_MERGED_SHARE = 0.05  # of a column's distinct values; chance alone merges far fewer


def sample_digests(inputs: NDArray[np.generic]) -> NDArray[np.int64]:
    """Digest each sample's values, whatever number type they are stored in."""
    digests: list[bytes] = []
    step = max(1, _VALUES_AT_ONCE // inputs[0].size)
    for start in range(0, len(inputs), step):
        part = inputs[start : start + step]
        rows = np.ascontiguousarray(part).reshape(len(part), -1)
        if inputs.dtype == np.uint8 and inputs.ndim > 2:
            digests += (xxh3_64_digest(row.data) for row in rows)
            continue
        values = rows.astype("<f4") + np.float32(0)  # Adding 0 turns -0 into 0.
        if inputs.ndim > 2:  # An 8-bit picture that was saved as floats is the same picture.
            levels = np.rint(values * 255).clip(0, 255)
            is_8_bit = (np.abs(values * 255 - levels) < 1e-3).all(1)
            choices = zip(is_8_bit, levels.astype(np.uint8), values, strict=True)
            digests += (xxh3_64_digest(pixels if ok else floats) for ok, pixels, floats in choices)
        else:
            digests += (xxh3_64_digest(row.data) for row in values)
    return np.frombuffer(b"".join(digests), ">i8").astype(np.int64)


def table_digests(
    raw: NDArray[Any], categories: Sequence[list[str] | None], exact: bool
) -> NDArray[np.int64]:
    """Digest each row of a table, with its categories by their text and not by their numbers.

    Unless ``exact``, numbers are rounded to float32, as in ``sample_digests``.
    """
    listed = {k: np.append(text_digests(c), 0) for k, c in enumerate(categories) if c is not None}
    digests: list[bytes] = []
    step = max(1, _VALUES_AT_ONCE // raw.shape[1])
    for start in range(0, len(raw), step):
        part = raw[start : start + step]
        with np.errstate(over="ignore"):
            values = part.astype("<f8" if exact else "<f4", "C") + np.float32(0)
        values[np.isnan(values)] = np.nan  # A NaN has many spellings.
        values[:, list(listed)] = 0
        texts = np.empty((len(part), len(listed)), "<i8")
        for position, (k, of_text) in enumerate(listed.items()):
            texts[:, position] = of_text[np.nan_to_num(part[:, k], nan=-1).astype(int)]
        rows = np.hstack([values.view(np.uint8), texts.view(np.uint8)])
        digests += (xxh3_64_digest(row.data) for row in rows)
    return np.frombuffer(b"".join(digests), ">i8").astype(np.int64)


def float32_merges(table: NDArray[Any]) -> bool:
    """Whether float32 would lose what tells a column's values apart, as in Unix seconds."""
    if table.dtype != np.float64:
        return False
    ordered = np.sort(table[:: len(table) // _PROBED_ROWS + 1], axis=0)
    with np.errstate(over="ignore"):
        rounded = ordered.astype(np.float32)
    steps, kept = ((each[1:] > each[:-1]).sum(0) for each in (ordered, rounded))
    return bool((steps - kept > _MERGED_SHARE * steps).any())


def text_digests(texts: list[str]) -> NDArray[np.int64]:
    digests = (xxh3_64_digest(text.encode(errors="surrogatepass")) for text in texts)
    return np.frombuffer(b"".join(digests), ">i8").astype(np.int64)
