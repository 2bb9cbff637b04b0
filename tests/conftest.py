import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

# Frameworks and cloud clients look for a metadata server unless told not to.
os.environ.update(
    JAX_PLATFORMS="cpu", PJRT_DEVICE="CPU", TPU_SKIP_MDS_QUERY="1", AWS_EC2_METADATA_DISABLED="true"
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """Keeps the dashboard's key and the cache out of the home of whoever runs the tests."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    # What a test reads must not depend on the tests before it. Those of the cache turn it on.
    os.environ["XTRACE_CACHE"] = "0"


@pytest.fixture(scope="session")
def corpus():
    """The folder of real captures and cases with known answers."""
    if not os.environ.get("XTRACE_CORPUS"):
        pytest.skip("XTRACE_CORPUS is not set, so the corpus of real captures is not here")
    return Path(os.environ["XTRACE_CORPUS"])


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parents[1] / "sample_traces"


@pytest.fixture
def cli():
    """Runs the command in this process and returns click's result."""
    from xtrace_cli.main import main

    # Before click 8.2, standard error is kept apart only on request.
    apart = {"mix_stderr": False} if hasattr(CliRunner(), "mix_stderr") else {}

    def run(*arguments, **options):
        return CliRunner(**apart).invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )

    return run
