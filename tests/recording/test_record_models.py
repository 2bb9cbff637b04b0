"""`record(model=)` against real Flax, Equinox and torchax on JAX's CPU client."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import xtrace


def needs(*packages):
    """Does not import them: JAX must stay out of a process that forks."""
    missing = [name for name in packages if not importlib.util.find_spec(name)]
    if missing:
        pytest.skip(f"needs {missing[0]}")


@pytest.fixture(scope="module")
def models(launch):
    needs("jax", "flax", "optax")
    return launch("jax_recorded_models")


@pytest.fixture(params=["flax_nnx", "equinox"])
def library(request):
    needs(request.param.partition("_")[0])
    return request.param


def modules(logdir):
    return xtrace.load(logdir).modules().set_index("module")


def test_names_under_each_transform():
    needs("jax", "flax")
    tests = Path(__file__).parent / "programs" / "jax_layer_names.py"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", tests],
        env={**os.environ, "JAX_PLATFORMS": "cpu", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("run", ["cold", "warm"])
def test_layers_of_a_compiled_step_have_both_passes(models, library, run):
    found = modules(models.logdir(library) / run)
    for number in range(3):
        assert found.loc[f"GPT/blocks.{number}/mlp/up", "forward_us"] > 0
        assert found.loc[f"GPT/blocks.{number}/mlp", "backward_us"] > 0
    assert not any("eqx" in name for name in found.index)
    assert models.facts(library)["warnings"] == []


def test_source_lines_are_not_those_of_the_wrappers(models, library):
    ops = xtrace.load(models.logdir(library) / "warm").ops()
    sources = set(ops.loc[ops["module"].str.startswith("GPT"), "source"].dropna())
    assert any("jax_models.py" in source for source in sources)
    assert not any("recording/jax_models/" in source for source in sources)


def test_results_and_state_are_unchanged(models, library):
    plain, named = models.facts(library)["losses"]
    assert plain == named
    assert len(set(plain)) == len(plain)
    assert models.facts(library)["same_structure"]


def test_only_the_first_annotated_step_compiles(models, library):
    assert models.facts(library)["compiles"] == [0, 0]
    findings = xtrace.load(models.logdir(library) / "cold").findings()
    assert "recompile" not in set(findings["code"])
    assert [manifest["annotated"] for manifest in models.manifests(library)] == [False, True, True]


def test_cache_on_disk_keeps_no_names_for_later(models, library):
    afterwards = xtrace.load(models.logdir(library) / "afterwards", names="scopes")
    assert not any("GPT" in module for module in afterwards.modules()["module"])


def test_linen_model_keeps_its_own_names(models):
    assert "Dense" in models.modules("flax_linen").index
    assert not models.manifests("flax_linen")[0]["annotated"]
    assert models.facts("flax_linen")["warnings"] == []


def test_model_outside_a_jit_is_recorded_with_a_warning(models):
    (warning,) = models.facts("without_jit")["warnings"]
    assert "under a jit" in warning
    assert len(models.trace("without_jit").ops())


@pytest.fixture(scope="module")
def torchax(launch):
    needs("torchax", "jax")  # torch-xla brings the first without the second
    return launch("torchax_alone")


def test_torchax_layers_have_both_passes(torchax):
    found = modules(torchax.logdir("training") / "named")
    for layer in ("Net/blocks.0/mlp/2", "Net/blocks.1/mlp/0"):
        assert found.loc[layer, "forward_us"] > 0
        assert found.loc[layer, "backward_us"] > 0
    assert not any(name.endswith("/linear") for name in found.index)
    assert torchax.facts("training") == {"same_bits": True, "restored": True, "warnings": []}
    # Only the Python stack is left to name them, and it knows classes but not attributes.
    afterwards = modules(torchax.logdir("training") / "afterwards").index
    assert "Net/Block" in afterwards
    assert not any("blocks" in name for name in afterwards)


def test_torchax_wrappers(torchax):
    assert "Net/blocks/mlp/0" in torchax.modules("scanned").index
    assert "Net/blocks.1/mlp/0" in torchax.modules("jittable").index
