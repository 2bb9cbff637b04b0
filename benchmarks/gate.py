"""How often `--fail-over 5%` fails simulated runs, as a Markdown table: `python benchmarks/gate.py`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xtrace.reports.step_change import Gate, StepChange

Run = Callable[[np.random.Generator, int], np.ndarray]
THRESHOLD = 0.05


def run(
    noise: float, slower: float = 0, every: int = 0, stall: float = 0, chance: float = 0
) -> Run:
    """Steps of length 1 with log-normal noise. A stall comes every so many, or by chance."""

    def periods(random: np.random.Generator, steps: int) -> np.ndarray:
        is_stalled = random.random(steps) < chance
        if every:
            is_stalled[random.integers(every) :: every] = True
        return (1 + slower) * random.lognormal(0, noise, steps) + stall * is_stalled

    return periods


def with_one_stall(random: np.random.Generator, steps: int) -> np.ndarray:
    return run(0.02, every=steps, stall=100)(random, steps)


def with_even_stalls(stalls: int) -> Run:
    def periods(random: np.random.Generator, steps: int) -> np.ndarray:
        lengths, gap = run(0.05)(random, steps), steps // stalls
        lengths[random.integers(gap) + gap * np.arange(stalls)] += 20
        return lengths

    return periods


CHECKPOINTS = {"every": 15, "stall": 10}
SCENARIOS: dict[str, tuple[Run, Run]] = {
    "equal, 2% noise": (run(0.02),) * 2,
    "equal, 20% noise": (run(0.2),) * 2,
    "equal, skewed 50% noise": (run(0.5),) * 2,
    "equal, a stall in 1 step of 100": (run(0.05, stall=20, chance=0.01),) * 2,
    "equal, a stall in 1 step of 40": (run(0.05, stall=20, chance=0.025),) * 2,
    "equal, a stall in 1 step of 20": (run(0.05, stall=20, chance=0.05),) * 2,
    "equal, a stall in 1 step of 8": (run(0.05, stall=20, chance=0.125),) * 2,
    "equal, a checkpoint every 15 steps": (run(0.02, **CHECKPOINTS),) * 2,
    "one stall of 100 steps": (run(0.02), with_one_stall),
    "two stalls of 20 steps": (run(0.05), with_even_stalls(2)),
    "three evenly spaced stalls of 20 steps": (run(0.05), with_even_stalls(3)),
    "a new stall of 20 steps in 1 step of 8, at random": (
        run(0.05),
        run(0.05, stall=20, chance=0.125),
    ),
    "10% slower, 2% noise": (run(0.02), run(0.02, 0.1)),
    "30% slower, 20% noise": (run(0.2), run(0.2, 0.3)),
    "10% slower, with a checkpoint every 15 steps": (
        run(0.02, **CHECKPOINTS),
        run(0.02, 0.1, **CHECKPOINTS),
    ),
    "a stall of 10 steps in every 8th, 20% noise": (run(0.2), run(0.2, every=8, stall=10)),
    "a stall of 100 steps in every 5th": (run(0.02), run(0.02, every=5, stall=100)),
}


def failure_rate(scenario: str, steps: int, trials: int = 2000) -> float:
    random, (old, new) = np.random.default_rng(0), SCENARIOS[scenario]
    changes = (StepChange.of_periods(old(random, steps), new(random, steps)) for _ in range(trials))
    return sum(Gate.of([change], THRESHOLD).failed for change in changes) / trials


if __name__ == "__main__":
    sizes = (5, 20, 100)
    print(f"| The new run | {' | '.join(f'{steps} steps' for steps in sizes)} |")
    print("|---|" + "---:|" * len(sizes))
    for name in SCENARIOS:
        print(f"| {name} | {' | '.join(f'{failure_rate(name, n):.1%}' for n in sizes)} |")
