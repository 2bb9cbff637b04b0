"""Brief JSON, the commands that advice carries, and the guide."""

import json
import re
import shlex

import pytest

import xtrace


def run(cli, line, **places):
    return cli(*(places.get(word, word) for word in shlex.split(line, comments=True)[1:]))


@pytest.mark.parametrize(
    "command",
    ["summarize", "advise", "memory", "check", "whatif", "op fusion.267", "diff jax-cuda-graphs"],
)
def test_a_brief_report_is_small_and_has_no_new_keys(cli, samples, monkeypatch, command):
    monkeypatch.chdir(samples)
    call = [*command.split(), "jax-cuda", "--format", "json"]
    brief = cli(*call, "--brief").stdout
    whole = json.loads(cli(*call, *["--report"] * command.startswith("diff")).stdout)
    assert len(brief.encode()) < 8000
    assert {"schema", "notes"} <= json.loads(brief).keys() <= whole.keys()


def test_a_brief_summary_has_the_figures_of_the_whole(samples):
    summary = xtrace.load(samples / "jax-cuda").summary()
    brief, whole = summary.brief(), summary.record()
    assert brief["step_us"] == pytest.approx(whole["step_us"], rel=1e-4)
    assert [p["message"] for p in brief["advice"]] == [p["message"] for p in whole["advice"][:3]]
    assert len(brief["tree"]) == len(whole["tree"])


@pytest.mark.parametrize("sample", ["jax-cuda", "built-tpu-8core", "built-tpu-compiled"])
def test_the_commands_of_advice_run(cli, samples, sample):
    for piece in xtrace.load(samples / sample).advice_report().record()["advice"]:
        results = {run(cli, line, PATH=samples / sample).exit_code for line in piece["commands"]}
        assert results == {0}


def test_the_examples_of_the_guide_run(cli, samples, tmp_path):
    guide = cli("guide").stdout
    assert guide.startswith("---\nname: xtrace\ndescription: ")
    (log := tmp_path / "train.log").write_text("step 1\n")
    new, old = samples / "jax-cuda", samples / "jax-cuda-graphs"
    places = {"PATH": new, "OLD": old, "NEW": new, "OP": "fusion.267", "LOG": log}
    lines = re.findall(r"^xtrace .*", guide, re.MULTILINE)
    assert len(lines) > 10
    assert [line for line in lines if run(cli, line, **places).exit_code] == []
