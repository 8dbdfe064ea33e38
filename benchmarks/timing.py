"""Times contenders side by side, and prints their ratios beside the targets as Markdown."""

import statistics
import time
from collections.abc import Callable


def side_by_side(
    *calls: Callable[[], object],
    seconds: float = 1.0,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Return each call's median time in seconds, after one warm-up call.

    The calls take turns for three rounds, so that a slow moment of the machine hits them all.
    Each gets about ``seconds`` in total, and at least one call a round.
    """
    for call in calls:
        call()
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(3):
        for call, times in zip(calls, samples, strict=True):
            end = time.perf_counter() + seconds / 3
            while True:
                start = clock()
                call()
                times.append(clock() - start)
                if time.perf_counter() > end:
                    break
    return [statistics.median(times) for times in samples]


def header(title: str) -> None:
    print(f"\n{title}\n")
    print("| Case | Peer | Peer, ms | qkzoo, ms | Ratio | Target |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")


def row(case: str, peer: str, theirs: float, ours: float, target: float | None = None) -> None:
    ratio = theirs / ours
    goal = "" if target is None else f"{target:,g}x" + (" (missed)" if ratio < target else "")
    times = f"{theirs * 1e3:,.2f} | {ours * 1e3:,.3f}"
    print(f"| {case} | {peer} | {times} | {ratio:,.1f}x | {goal} |", flush=True)
