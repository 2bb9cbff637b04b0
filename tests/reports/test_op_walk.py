"""An op's report follows a value through tuples and loops, and states each frame once."""

import xtrace
from xtrace.hlo.frames import Frame, without_repeats


def test_what_produces_a_value_has_its_reader_among_its_consumers(samples):
    trace, carried = xtrace.load(samples / "built-tpu-compiled"), 0
    for name in trace.breakdown().heaviest_ops(40)["op"]:
        report = trace.op(name)
        if report.about.opcode != "fusion":
            continue
        for producers in report.producers.values():
            carried += len(producers) > 1
            for producer in map(trace.op, producers):
                assert producer.about.opcode not in ("tuple", "get-tuple-element", "while")
                assert any(name in far for far in producer.consumers.values())
    assert carried


def test_only_frames_that_come_twice_in_a_row_are_dropped():
    def stack(letters):
        return tuple(Frame("model.py", letter, 1) for letter in letters)

    assert without_repeats(stack("xyabcabcm")) == stack("xyabcm")
    assert without_repeats(stack("awbwcw")) == stack("awbwcw")


def test_a_scans_stack_is_stated_once(corpus):
    report = xtrace.load(corpus / "captures/jax-scan").op("ynn_fusion.1")
    assert [frame.function for frame in report.stack].count("train_step") == 1
    assert "repeated-frames" in [note.code for note in report.notes]
