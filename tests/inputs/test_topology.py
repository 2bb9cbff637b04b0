import pytest

import xtrace
from xtrace.inputs.topology import declared_cores


def test_every_chip_that_jax_knows():
    tpu = pytest.importorskip("jax.experimental.pallas.tpu")
    for chip in tpu.ChipVersion:
        assert declared_cores(None, f"tpu{chip.value}-8") == 8
        if chip.num_physical_tensor_cores_per_chip == 1:
            assert declared_cores(None, f"{chip.value}-1") == 1


@pytest.mark.parametrize("name", ["v4i-1", "tpu8t-1", "TPU v6 lite-1", "v5litepod-1"])
def test_a_chip_with_one_core(name):
    assert declared_cores(None, name) == 1


@pytest.mark.parametrize("name", ["tpu7-1", "tpu8i-3", "v8-8", "v4i-0"])
def test_half_a_chip_or_an_unknown_one_is_refused(name):
    with pytest.raises(xtrace.XtraceError, match="no TPU slice"):
        declared_cores(None, name)
