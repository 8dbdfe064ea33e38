"""A 64-bit digest of each sample, by which copies and changed data are recognised."""

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

_VALUES_AT_ONCE = 2**22  # A memory-mapped dataset may not fit in memory.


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


def text_digests(texts: list[str]) -> NDArray[np.int64]:
    digests = (xxh3_64_digest(text.encode(errors="surrogatepass")) for text in texts)
    return np.frombuffer(b"".join(digests), ">i8").astype(np.int64)
