"""One rule for "the same layer", and one way to fold a tree."""

import pytest

from builders import load
from xspace_builder import Space
from xtrace.base.layers import any_layer, layers_label
from xtrace.reports import folding
from xtrace.reports.folding import Node, fold_layers, walk


@pytest.mark.parametrize(
    ("path", "layer"),
    [
        ("Net/layer_12/mlp", "Net/layer_*/mlp"),
        ("h/3/attn", "h/*/attn"),
        ("blocks.3.attn", "blocks.*.attn"),
        ("Block7/conv2d_1", "Block*/conv2d_*"),
        ("params['h'][10]['w1']", "params['h'][*]['w1']"),
        *((name, name) for name in ("fc1", "conv3x3", "GPT2Block", "mha_block_q=512_block_k=64")),
    ],
)
def test_the_number_of_a_layer(path, layer):
    assert any_layer(path) == layer


def test_a_label_for_several_layers():
    assert layers_label([f"b2/layer_{n}/mlp" for n in (0, 1, 2, 7)]) == "b2/layer_{0-2,7}/mlp"


def summary_of(*modules):
    space = Space()
    core = space.tpu()
    for at, module in enumerate(modules):
        core.op(f"op.{at}", 10 * at, 10, f"jit(f)/{module}/add:")
    return load(space).summary()


def test_siblings_that_are_only_numbers_read_as_items_of_their_parent():
    tree = summary_of("h", *(f"h/{n}" for n in range(6)), "g/0").record()["tree"]
    labels = {row["module"]: row["label"] for row in tree if row["label"] != "its own ops"}
    assert labels == {"h": "h", "h/*": "h[*] \N{MULTIPLICATION SIGN}6", "g/0": "g[0]"}


def test_names_that_merely_end_in_a_digit_keep_their_rows():
    tree = summary_of(*(f"fc{n}" for n in range(8))).record()["tree"]
    assert sorted(row["label"] for row in tree) == [f"fc{n}" for n in range(8)]


def test_folding_sums_each_node_at_most_twice_however_deep(monkeypatch):
    def layers(above, depth):
        paths = [f"{above}l_{n}" for n in range(6)] if depth else []
        nodes = [Node(path[-3:], path, 1, 1, 0.1, {}) for path in paths]
        if nodes:
            nodes[0].children = layers(f"{paths[0]}/", depth - 1)
        return nodes

    summed, add_up = [], folding._sum
    monkeypatch.setattr(folding, "_sum", lambda *given: summed.extend(given[2]) or add_up(*given))
    folded = list(walk(fold_layers(layers("", 100))))
    assert [(node.name, node.total, node.modules) for node in folded] == [("l_*", 6, 6)] * 100
    assert len(summed) <= 2 * 600
