"""What helpers inherit from the process that they are forked from."""

import subprocess
import sys

import pytest

FIRST_ARROW_CALL = """
import sys
import inlade.workers.preload
import pyarrow.compute

before = set(sys.modules)
pyarrow.compute.equal(pyarrow.array(["a"]), "a")
print(sorted(set(sys.modules) - before))
"""


@pytest.mark.slow
def test_a_helpers_first_use_of_arrow_imports_nothing():
    done = subprocess.run(
        [sys.executable, "-c", FIRST_ARROW_CALL], capture_output=True, text=True, check=True
    )
    assert done.stdout == "[]\n"
