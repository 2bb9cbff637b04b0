"""Which function of a sampled stack is the user's."""

import pytest

from xtrace.inputs.readers.observed import Frame
from xtrace.store.reduce.samples import _place

MAIN = Frame("main", "/job/train.py", 40)
LIBRARY = Frame("map", "/env/site-packages/jax/_src/tree.py", 9)


@pytest.mark.parametrize(
    ("inner", "is_own"),
    [
        (Frame("<lambda>", "/job/train.py", 41), False),
        (Frame("<lambda>", "/job/train.py", 7), True),
        (Frame("<lambda>", "/job/data.py", 40), True),
        (Frame("__init__", "<string>", 3), False),
        (Frame("flatten", "<generated_flatten_Linear>", 3), False),
        (Frame("load", "<ipython-input-3-ab12>", 3), True),
    ],
)
def test_only_a_function_that_was_written_apart_is_named(inner, is_own):
    assert _place([MAIN, LIBRARY, inner])[0] == (inner if is_own else MAIN)


def test_a_script_without_a_file_is_the_users():
    load = Frame("load", "<string>", 2)
    assert _place([Frame("<module>", "<string>", 9), load, LIBRARY]) == (load, LIBRARY)
