"""Kernels in CUDA graphs name only their buffer, and equal fusions share one kernel."""

import random

import pytest

import xtrace
from builders import load
from xspace_builder import Space, instruction

GEMM, CUDNN = b"__cublas$lt$matmul", b"__cudnn$fmhaSoftmax"


def fusion(op, module, does="add"):
    member = instruction(f"{op}.body", opcode=does)
    return instruction(op, f"jit(step)/{module}/{does}", members=[member])


def call(op, module, target=GEMM):
    return instruction(op, f"jit(step)/{module}/dot", "custom-call", custom_call_target=target)


class Job:
    def __init__(self, hlo, is_scheduled=True):
        self.space = Space()
        self.space.program(hlo, is_scheduled=is_scheduled)
        self.time = self.launches = 0

    def launch(self, op, kernel):
        self.launches += 1
        self._run(op, kernel)
        return self

    def graph(self, *kernels, graph=1, nodes=None, names=None):
        self.launches += 1
        for node, kernel in zip(nodes or range(len(kernels)), kernels, strict=True):
            op = (names or {}).get(node, f"command_buffer_{graph}")
            self._run(op, kernel, cuda_graph_node_id=(graph << 32) + node)
        return self

    def _run(self, op, kernel, **stats):
        self.space.gpu().kernel(
            op, self.time, 1, kernel=kernel, correlation_id=self.launches, **stats
        )
        self.time += 1

    def modules(self):
        """Of each kernel in time order, with `-` for none."""
        return " ".join(load(self.space).events().module).replace("(unscoped)", "-")


def two_layers():
    return [
        *(fusion("norm.1", "a"), call("gemm.1", "b"), fusion("act.1", "c", "tanh")),
        *(fusion("norm.2", "d"), call("gemm.2", "e"), fusion("act.2", "f", "tanh")),
    ]


LAYER = ("norm_1", "sm90_gemm", "act_1")


def test_real_command_buffers_give_each_kernel_the_op_that_it_has_without_them(samples):
    hidden, named = (xtrace.load(samples / name) for name in ("jax-cuda-graphs", "jax-cuda"))
    columns = ["op", "module", "phase", "step"]
    assert hidden.events()[columns].values.tolist() == named.events()[columns].values.tolist()
    assert hidden.ops().query("category != 'memcpy'").inferred.all()
    assert hidden.steps().complete.tolist() == [True] * 6


def test_layers_that_share_kernels_are_told_apart_by_order():
    assert Job(two_layers()).graph(*LAYER, *LAYER).modules() == "a b c d e f"


def test_without_a_schedule_a_shared_kernel_counts_for_no_layer():
    hlo = [*two_layers(), fusion("loss", "g", "log")]
    job = Job(hlo, is_scheduled=False).graph(*LAYER, *LAYER, "loss")
    assert job.modules() == "- - - - - - g"
    trace = load(job.space)
    assert set(trace.ops().query("op == 'norm_1'").category) == {"command buffer"}
    assert any("xla_gpu_enable_command_buffer" in note for note in trace.notes)


def test_a_shared_kernel_is_enough_within_one_module():
    hlo = [fusion("add.1", "optimizer"), fusion("add.2", "optimizer")]
    assert Job(hlo, is_scheduled=False).graph("add_1", "add_1").modules() == "optimizer optimizer"


def test_a_buffer_that_fits_two_layers_is_placed_by_its_neighbours_or_not_at_all():
    hlo = two_layers()
    hlo.insert(3, call("conv", "x", b"__cudnn$convForward"))
    assert Job(hlo).graph(*LAYER).modules() == "- - -"
    job = Job(hlo).graph(*LAYER).launch("conv", "fprop").graph(*LAYER, graph=2)
    assert job.modules() == "a b c x d e f"


def test_a_launch_that_the_capture_cuts_takes_the_ops_of_a_whole_one():
    job = Job(two_layers()).graph(*LAYER, nodes=[3, 4, 5]).graph(*LAYER, *LAYER)
    assert job.modules() == "d e f a b c d e f"


def test_branches_that_overtake_each_other_keep_their_fusions_but_not_their_calls():
    kernels = ("norm_1", "sm90_gemm", "norm_1", "act_1", "sm90_gemm", "act_1")
    assert Job(two_layers()).graph(*kernels, nodes=[0, 1, 3, 2, 4, 5]).modules() == "a - d c - f"


def test_kernels_that_name_their_op_still_place_the_rest_of_their_graph():
    job = Job(two_layers()).graph(*LAYER, *LAYER, names={2: "act.1", 3: "norm.2"})
    assert job.modules() == "a b c d e f"
    assert set(load(job.space).ops().query("not inferred").op) == {"act.1", "norm.2"}


@pytest.mark.parametrize(
    ("targets", "kernels", "expected"),
    [
        ((GEMM, GEMM), "Memset gemm splitKreduce_kernel Memset gemm", "p p p q q"),
        ((GEMM, GEMM), "gemm gemm gemm", "- - -"),
        ((GEMM, GEMM), "gemm", "-"),
        ((GEMM, CUDNN), "gemm Memset cudnn_dot cudnn_bprop", "p q q q"),
        ((GEMM, CUDNN), "gemm transpose cudnn_bprop", "- - -"),
        ((GEMM, CUDNN), "cudnn_dot cudnn_bprop", "- -"),
        ((CUDNN, CUDNN), "cudnn_a cudnn_b cudnn_c", "- - -"),
        ((GEMM, b"my_ffi_call"), "gemm mine", "- -"),
        ((b"AllocateBuffer", b"my_ffi_call"), "mine mine_too", "q q"),
    ],
)
def test_library_kernels_go_to_calls_only_if_they_pair_up_one_way(targets, kernels, expected):
    calls = [call(f"call.{module}", module, to) for module, to in zip("pq", targets, strict=True)]
    job = Job([fusion("first", "a"), *calls, fusion("last", "z", "tanh")])
    assert job.graph("first", *kernels.split(), "last").modules() == f"a {expected} z"


def test_a_copy_is_not_taken_for_a_kernel_of_the_call_beside_it():
    hlo = [
        fusion("first", "a"),
        instruction("copy.1", "jit(step)/p/copy", "copy"),
        call("gemm", "q"),
    ]
    assert Job(hlo).graph("first", "memcpy128", "sm90_gemm").modules() == "a p q"


def test_a_collective_in_a_graph_is_communication_and_takes_no_ones_place():
    start = instruction("reduce", "jit(step)/x/psum", "all-reduce-start")
    hlo = [fusion("first", "a"), start, call("gemm", "b"), fusion("last", "z", "tanh")]
    job = Job(hlo).graph("first", "ncclDevKernel_AllReduce_Sum_f32", "sm90_gemm", "last")
    assert job.modules() == "a - b z"
    assert len(load(job.space).collectives()) == 1


def cut_capture(seed):
    """Two steps of a random program, without their start and their end. Some ops are in no graph.

    Returns the true module and the one found, for each kernel in a graph.
    """
    rng = random.Random(seed)
    kinds = rng.choices(["add", "tanh", "gemm"], k=rng.randint(2, 5)) * rng.randint(1, 4)
    hlo = [
        call(f"op.{i}", f"m{i}") if kind == "gemm" else fusion(f"op.{i}", f"m{i}", kind)
        for i, kind in enumerate(kinds)
    ]
    outside = {i for i in range(len(kinds)) if rng.random() < 0.2}
    ran = [(step, i) for step in range(2) for i in range(len(kinds))]
    ran = ran[rng.randrange(len(kinds)) : len(ran) - rng.randrange(len(kinds))]
    job = Job(hlo)
    for time, (step, i) in enumerate(ran):
        thunk = 2 * sum(other < i for other in outside) + (i in outside) + 1
        node = {} if i in outside else {"cuda_graph_node_id": (thunk << 32) + i}
        job.space.gpu().kernel(
            f"op.{i}" if i in outside else f"command_buffer_{thunk}",
            time,
            1,
            kernel="sm90_gemm" if kinds[i] == "gemm" else f"op_{kinds.index(kinds[i])}",
            correlation_id=100 * step + thunk,
            **node,
        )
    found = zip(job.modules().split(), ran, strict=True)
    return [(f"m{i}", module) for module, (_, i) in found if i not in outside]


def test_of_cut_captures_most_kernels_find_their_op_and_none_finds_another():
    kernels = {seed: cut_capture(seed) for seed in [*range(30), 111, 151, 168, 242]}
    answers = [(seed, true, found) for seed, pairs in kernels.items() for true, found in pairs]
    assert [(seed, true, found) for seed, true, found in answers if found not in (true, "-")] == []
    # The others fit several places in the schedule, or ran only in a launch that is cut short.
    assert sum(found == true for _, true, found in answers) > len(answers) * 2 / 3


def test_a_capture_that_cuts_both_launches_places_the_kernels_of_the_longer_one():
    job = Job(two_layers()).graph(*LAYER[1:], *LAYER, nodes=[1, 2, 3, 4, 5]).graph(*LAYER)
    assert job.modules() == "b c d e f - b c"
