import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    if not (directory := os.environ.get("ARCHIVETOOL_REFERENCE_DATA")):
        pytest.skip("ARCHIVETOOL_REFERENCE_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a new process and check its exit code."""

    def run_command(*arguments, expect=0, **keywords):
        command = [sys.executable, "-m", "archivetool", *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, timeout=600, **keywords)
        assert process.returncode == expect, process.stdout + process.stderr
        return process

    return run_command
