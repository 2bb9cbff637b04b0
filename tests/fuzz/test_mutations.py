"""A short, repeatable run of what `fuzz/` does for minutes."""

from random import Random

import pytest
from fuzz_mutations import mutate_bytes, mutate_json, mutate_message, mutate_text
from fuzz_programs import ASSIGNMENT, LIVE_RANGES, MODULE, program
from fuzz_properties import (
    loads_or_refuses,
    parses,
    reads_or_refuses,
    reads_text_or_refuses,
    scans_or_refuses,
)
from fuzz_seeds import JSONS, NAMES, RIEGELI_RECORDS, XSPACES, at_the_end

from riegeli_writer import BROTLI, PLAIN, riegeli
from xtrace.inputs.readers import riegeli as riegeli_reader

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def mutants(seed, mutate, count):
    for case in range(count):
        data, random = seed, Random(case)
        for _ in range(random.randint(1, 4)):
            data = mutate(data, random)
        yield data


@pytest.mark.parametrize("scanner", ["compiled", "protobuf"])
@pytest.mark.parametrize("backend", XSPACES)
def test_mutated_xspaces_load_or_are_refused(backend, scanner, monkeypatch):
    if scanner == "protobuf":
        monkeypatch.setenv("XTRACE_NO_NATIVE", "1")
    count = 40 if scanner == "compiled" else 10
    loaded = list(map(loads_or_refuses, mutants(XSPACES[backend], mutate_message, count)))
    assert sum(loaded) > count / 2  # or the mutations would test only the first check


@pytest.mark.parametrize("backend", JSONS)
def test_mutated_json_loads_or_is_refused(backend):
    loaded = list(map(loads_or_refuses, mutants(JSONS[backend], mutate_json, 30)))
    assert sum(loaded) > 10
    assert not all(map(loads_or_refuses, mutants(JSONS[backend], mutate_bytes, 15)))


@pytest.mark.parametrize("backend", XSPACES)
def test_the_scanner_survives_broken_framing(backend):
    for data in mutants(XSPACES[backend], mutate_bytes, 150):
        scans_or_refuses(data)
        for capture in at_the_end(data[-7:]):
            scans_or_refuses(capture)


def test_mutated_riegeli_records_load_or_are_refused():
    first, second = RIEGELI_RECORDS
    files = (riegeli([first], [data]) for data in mutants(second, mutate_message, 8))
    assert sum(map(loads_or_refuses, files)) > 4


@pytest.mark.parametrize("codec", [PLAIN, BROTLI])
def test_the_riegeli_reader_survives_broken_framing(codec):
    seed = riegeli(RIEGELI_RECORDS, [b""], codec=codec, is_padded=False)
    read = [
        scans_or_refuses(data, riegeli_reader.read) for data in mutants(seed, mutate_bytes, 100)
    ]
    assert 10 < sum(read) < 100


def test_spliced_names_parse():
    random = Random(0)
    for _ in range(3000):
        first, second = random.choices(NAMES, k=2)
        parses(first[: random.randrange(len(first))] + second[random.randrange(len(second)) :])


def test_mutated_programs_are_read_or_refused():
    read = list(map(reads_or_refuses, mutants(program(), mutate_message, 600)))
    assert 300 < sum(read) < 600


def test_mutated_hlo_text_is_read_or_refused():
    seeds = MODULE.encode(), f"{MODULE}\0{ASSIGNMENT}{LIVE_RANGES}".encode()
    read = [
        reads_text_or_refuses(data) for seed in seeds for data in mutants(seed, mutate_text, 150)
    ]
    assert 50 < sum(read) < 300
