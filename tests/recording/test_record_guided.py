"""A recording measures the program that profile-guided optimization made."""

from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("flax"), reason="Flax is not installed")


@pytest.fixture(scope="module")
def guided(launch):
    return launch("jax_guided")


def test_the_named_program_is_compiled_with_the_profile_of_the_one_that_ran(guided):
    facts = guided.facts("optimized_before")
    first, optimized, named = facts["compiled_with"]
    assert (first, named) == ("", optimized)
    assert optimized.startswith("profile")
    assert (facts["settings"], facts["warnings"]) == ([True, 3], [])
    assert "Net/up" in guided.modules("optimized_before").index


def test_a_program_is_optimized_under_the_annotator(guided):
    facts = guided.facts("optimized_under_the_annotator")
    assert (list(map(bool, facts["compiled_with"])), facts["warnings"]) == ([False, True], [])
    assert "Net/up" in guided.modules("optimized_under_the_annotator").index


def test_a_program_that_is_yet_to_be_profiled_waits_with_a_warning(guided):
    facts = guided.facts("not_optimized_yet")
    assert (list(map(bool, facts["compiled_with"])), facts["meanwhile"]) == ([False, True], 1)
    (warning,) = facts["warnings"]
    assert "profile-guided optimization" in warning
