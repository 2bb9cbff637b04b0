"""The module filter takes the names that xtrace prints, and regular expressions as before."""

import json

import pytest

import xtrace
from xspace_builder import Space

BLOCKS = [f"Net/block_{number}/mlp" for number in range(12)]
OTHERS = ["Net/block_norm/mlp", "Net/block_1/mlp_norm", "Net/layers[0]", "Net/Attn/Attn.project"]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    space = Space()
    for at, module in enumerate([*BLOCKS, *OTHERS]):
        space.tpu().op(f"fusion.{at}", 10 * at, 5, f"jit(f)/{module}/dot_general:")
    return space.write(tmp_path_factory.mktemp("run") / "w.xplane.pb")


@pytest.mark.parametrize(
    ("text", "modules"),
    [
        ("block_*/mlp", BLOCKS),
        ("Net/block_*/mlp", BLOCKS),
        ("block_* \N{MULTIPLICATION SIGN}12", [*BLOCKS, "Net/block_1/mlp_norm"]),
        ("block_{0-1,11}/mlp", [*BLOCKS[:2], BLOCKS[11]]),
        ("…/block_3/mlp", [BLOCKS[3]]),
        ("layers[0]", ["Net/layers[0]"]),
        ("Attn/project", ["Net/Attn/Attn.project"]),
        ("block_1/mlp", [BLOCKS[1], "Net/block_1/mlp_norm"]),
        ("norm.*mlp", ["Net/block_norm/mlp"]),
        ("Att*", ["Net/Attn/Attn.project"]),
        (r"block_\d{2}", BLOCKS[10:]),
        ("absent_*/mlp", []),
    ],
)
def test_what_passes(capture, text, modules):
    assert sorted(xtrace.load(capture).select(module=text).ops().module) == sorted(modules)


def test_the_command_takes_a_printed_name_and_repeats_it_as_typed(capture, cli):
    report = cli("summarize", capture, "--module", "block_*/mlp", "--format", "json").stdout
    assert json.loads(report)["filter"] == "module block_*/mlp"
    assert json.loads(report)["filter_share"] == 12 / 16
    assert "names no module" in cli("summarize", capture, "--module", "*/absent").stderr
