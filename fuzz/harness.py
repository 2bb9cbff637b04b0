"""Runs one property under atheris. A Python failure is saved, once per place, and it goes on."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

import atheris

sys.path[:0] = [str(Path(__file__).parents[1] / name) for name in ("tests/fuzz", "sample_traces")]
with atheris.instrument_imports(include=["xtrace"]):
    import fuzz_properties  # noqa: F401 (the targets must find xtrace instrumented)

    import xtrace.api.loading  # noqa: F401


def use_exact_buffers() -> None:
    """A `bytes` object ends in a spare zero, which would hide a read one past its end."""
    import numpy as np

    from xtrace.inputs.sources.content import Content

    original = Content.__init__

    def exact(self: Content, *arguments: object) -> None:
        original(self, *arguments)
        self.data = memoryview(np.frombuffer(self.data, np.uint8).copy())

    Content.__init__ = exact


def run(
    check: Callable[[bytes], object],
    seeds: Iterable[bytes],
    mutate: Callable[[bytes, Random], bytes] | None = None,
) -> None:
    """The first argument of the process is the work folder; the rest go to libFuzzer."""
    work = Path(sys.argv[1])
    corpus, findings = work / "corpus", work / "findings"
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)
    warnings.simplefilter("error", RuntimeWarning)  # numpy's overflows

    def test(data: bytes) -> None:
        try:
            check(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = [f for f in frames if "site-packages" not in f.filename][-1]
            saved = findings / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not saved.exists() or len(data) < saved.stat().st_size:
                saved.write_bytes(data)
                saved.with_suffix(".txt").write_text(traceback.format_exc())

    def mutator(data: bytes, most: int, seed: int) -> bytes:
        random = Random(seed)
        if mutate is None or random.random() < 0.25:
            return atheris.Mutate(data, most)
        for _ in range(random.randint(1, 4)):
            data = mutate(data, random)
        return data[:most]

    flags = [f"-artifact_prefix={findings}/", "-timeout=30", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *flags, str(corpus), *sys.argv[2:]], test, custom_mutator=mutator)
    atheris.Fuzz()
