"""`record()` and `annotate()` against real PyTorch/XLA on the CPU client: `pytest -m torch_xla`."""

from __future__ import annotations

import re

import pytest
from observations import annotation, assert_is_collected, capture_in, time_in

pytestmark = pytest.mark.torch_xla


@pytest.fixture(scope="module")
def alone(launch):
    return launch("torch_alone")


@pytest.fixture(scope="module")
def pair(launch):
    return launch("torch_pair", ranks=2)


def traced(names: list[str]) -> set[str]:
    """Op names from their last phase marker on, without counters."""
    return {re.sub(r".*xtrace_|\.\d+(?=/)", "", name) for name in names}


def test_nine_tenths_of_named_time_is_in_the_model(alone):
    ops = alone.trace("training").ops()
    named = ops[ops["name"] != ""]
    in_model = named[named["module"].str.startswith("Transformer")]
    assert in_model["self_us"].sum() >= 0.9 * named["self_us"].sum()


def test_every_layer_with_parameters_has_both_phases(alone):
    modules = alone.modules("training")
    layers = alone.facts("training")["with_parameters"]
    assert len(layers) == 12
    for layer in layers:
        path = "Transformer/" + re.sub(r"(?<!layers)\.", "/", layer)
        assert modules.loc[path, "forward_us"] > 0, path
        assert modules.loc[path, "backward_us"] > 0, path
    assert modules.loc["train/optimizer", "total_us"] > 0


def test_losses_and_gradients_are_bit_for_bit_the_same(alone):
    assert alone.facts("training")["same_numbers"]


def test_annotating_compiles_once_and_is_not_blamed_on_the_program(alone):
    facts = alone.facts("training")
    assert (facts["compiles_inside"], facts["compiles_after"]) == (1, 0)
    assert alone.manifests("training")[0]["annotated"]
    assert "recompile" not in set(alone.trace("training").findings()["code"])
    assert facts["warnings"] == []


def test_warming_up_under_the_annotator_keeps_compiles_out(alone):
    assert alone.facts("warmed_up")["compiles"] == 0
    assert alone.modules("warmed_up").loc["Transformer/head", "backward_us"] > 0


@pytest.mark.parametrize("scenario", ["training", "raising", "refusals"])
def test_process_is_left_as_it_was(alone, scenario):
    assert alone.facts(scenario)["restored"]


@pytest.mark.parametrize(
    "layer", ["in_tuple/fc", "in_dict/fc", "in_object/fc", "router/gate", "heads.a_b_c"]
)
def test_shared_layers_and_odd_outputs(alone, layer):
    row = alone.modules("odd").loc[f"Odd/{layer}"]
    assert row["forward_us"] > 0
    assert row["backward_us"] > 0


def test_no_grad_layer_has_no_backward_time(alone):
    row = alone.modules("odd").loc["Odd/frozen"]
    assert row["forward_us"] == row["total_us"] > 0


@pytest.mark.parametrize("kind", ["reentrant", "non_reentrant", "torch_xla"])
def test_checkpointing(alone, kind):
    facts = alone.facts("checkpointing")[kind]
    assert facts["same_numbers"]
    assert traced(facts["names"]) >= {
        "forward/Checkpointed/fc1/aten__addmm",
        "recompute/Checkpointed/fc1/aten__addmm",
        "recompute/Checkpointed/aten__sin",
        "backward/Checkpointed/fc2/aten__mm",
        "backward/Checkpointed/aten__cos",
        "backward/Checkpointed/fc1/aten__mm",
        "backward/Checkpointed/stem/aten__mm",
    }
    assert not any(re.match("recompute/.*aten__mm", name) for name in traced(facts["names"]))


def test_second_derivatives_stay_with_their_layer(alone):
    names = traced(alone.facts("second_derivative")["names"])
    assert {name for name in names if name.endswith("aten__mm")} == {
        "backward/Sequential/0/aten__mm"
    }


def test_equal_programs_keep_their_own_names(alone):
    assert {f"Syncing/layers.{i}" for i in range(3)} <= set(alone.modules("syncing").index)
    assert alone.facts("syncing")["compiles_in_second_step"] == 0
    assert {"teacher", "student"} <= set(alone.modules("twins").index)


def test_scopes_by_hand_need_no_variables(alone):
    assert alone.modules("by_hand").loc["mine", "total_us"] > 0


def test_annotator_works_without_record(alone):
    assert alone.modules("annotator_alone").loc["Sequential/0", "backward_us"] > 0


def test_annotator_may_be_removed_while_another_thread_is_in_the_model(alone):
    facts = alone.facts("removed_by_another_thread")
    assert facts["synced"]
    assert facts["restored"]


@pytest.mark.parametrize("place", ["forward", "backward", "interrupt"])
def test_errors_pass_through(alone, place):
    assert alone.facts("raising")[place] == "from the program"


def test_unused_model_is_warned_of(alone):
    (warning,) = alone.facts("model_not_called")["warnings"]
    assert "Call the model inside the block" in warning


def test_refusals_come_before_tracing(alone):
    facts = alone.facts("refusals")
    assert "XLA_IR_DEBUG=1 XLA_HLO_DEBUG=1" in facts["names_off"]
    assert "Pass a torch.nn.Module" in facts["no_module"]
    assert not facts["wrote"]


@pytest.mark.parametrize(
    ("scenario", "has_id"), [("through_the_logdir", False), ("through_the_store", True)]
)
def test_two_processes_share_a_run(pair, scenario, has_id):
    assert pair.facts(scenario, 0)["path"] == pair.facts(scenario, 1)["path"]
    first, second = pair.manifests(scenario)
    assert [(m["rank"], m["world_size"]) for m in (first, second)] == [(0, 2), (1, 2)]
    assert first["run_id"] == second["run_id"]
    assert bool(first["run_id"]) == has_id
    assert len(pair.trace(scenario).cores()) == 2


def test_threads_of_one_process_share_a_capture(launch):
    results = launch("torch_threads", CPU_NUM_DEVICES="2")
    (manifest,) = results.manifests("threads")
    assert (manifest["world_size"], manifest["devices"]) == (1, [0, 1])
    modules = results.modules("threads")
    assert "replica0/1" not in modules.index
    for layer in ("replica0/0", "replica1/0", "replica1/1"):
        assert modules.loc[layer, "backward_us"] > 0


def test_stacks_and_collections_are_observed(alone):
    capture = capture_in(alone.logdir("slow_host"))
    thread, end, _ = annotation(capture, "collect")
    assert time_in(capture.observed, "fetch_rows", thread, 0, end) > 0.15e12
    assert_is_collected(capture, "collect")
