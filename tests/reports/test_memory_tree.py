from xtrace.reports.folding import Node
from xtrace.reports.memory_tree import shown_rows


def module(path, own=0, *children):
    size = own + sum(child.total for child in children)
    name, kinds = path.rpartition("/")[2], {"parameter": size}
    return Node(name, path, size, own, size / 1000, kinds, list(children))


def block(number, mlp):
    path = f"Net/h.{number}"
    return module(path, 0, module(f"{path}/mlp", mlp), module(f"{path}/attn", 20))


NET = module("Net", 0, block(3, 280), *(block(n, 80) for n in (0, 1, 2, 4, 5, 6, 7)))


def test_like_layers_share_a_row_and_one_that_stands_out_keeps_its_own():
    rows, modules = shown_rows([NET], None, is_folded=True)
    assert [(row.node.path, row.node.total) for row in rows] == [
        ("Net", 1000),
        ("Net/h.*", 700),
        ("Net/h.*/mlp", 560),
        ("Net/h.*/attn", 140),
        ("Net/h.3", 300),
        ("Net/h.3/mlp", 280),
        ("Net/h.3/attn", 20),
    ]
    assert (rows[1].label, modules) == ("h.* \N{MULTIPLICATION SIGN}7", 25)


def test_nothing_is_folded_on_request_and_a_depth_holds():
    rows, modules = shown_rows([NET], 2, is_folded=False)
    assert [row.label for row in rows] == ["Net", *(f"h.{n}" for n in (3, 0, 1, 2, 4, 5, 6, 7))]
    assert modules == 9
