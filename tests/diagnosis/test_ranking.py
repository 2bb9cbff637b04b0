import pytest

from builders import job, load
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.ranking import ranked
from xtrace.trace import view_of


@pytest.mark.parametrize(
    ("share", "size", "first"),
    [(0.05, 2 << 30, "memory"), (0.2, 2 << 30, "time"), (0.05, 1 << 20, "time")],
)
def test_only_much_memory_goes_before_a_little_time(share, size, first):
    profile = OpProfile(view_of(load(job())))
    time = Advice("time", "", "", saving_us=share * profile.step.length_us)
    assert ranked([(profile, [time, Advice("memory", "", "", saving_bytes=size)])])[0].code == first
