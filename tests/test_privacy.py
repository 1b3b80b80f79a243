"""No library sends telemetry."""

import os
import subprocess
import sys

import pytest

from tests.harnesses.onnx_network import write_tiny_network
from tests.harnesses.prerequisites import require, require_program

LOAD_NETWORK_CODE = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"


@pytest.fixture
def run_offline(tmp_path):
    """A function that runs `code` without a network, and returns the files in its new home directory."""
    unshare = [require_program("unshare"), "--map-root-user", "--net"]
    require(subprocess.run([*unshare, "true"], check=False).returncode == 0, "network namespaces")
    (home := tmp_path / "home").mkdir()
    # No inherited variables, since onnxruntime also disables telemetry when it detects CI.
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}

    def run_code(code, **extra_env):
        arguments = [write_tiny_network(tmp_path / "tiny.onnx")] if LOAD_NETWORK_CODE in code else []
        command = [*unshare, sys.executable, "-c", code, *arguments]
        subprocess.run(command, env=env | extra_env, check=True)
        return [path for path in home.rglob("*") if path.is_file()]

    return run_code


def test_onnxruntime_queues_telemetry_by_default(run_offline):
    """This is the control, without which the next test could not fail."""
    assert run_offline(LOAD_NETWORK_CODE)


@pytest.mark.parametrize("env", [{}, {"ORT_DISABLE_TELEMETRY": "0"}])
@pytest.mark.parametrize("module", ["voxlatch.cli", "voxlatch_trainer.cli"])
def test_importing_voxlatch_disables_onnxruntime_telemetry(run_offline, module, env):
    assert run_offline(f"import {module}; {LOAD_NETWORK_CODE}", **env) == []


def test_importing_the_trainer_disables_hugging_face_telemetry(run_offline):
    check = "from huggingface_hub import constants; assert constants.HF_HUB_DISABLE_TELEMETRY"
    assert run_offline(f"import voxlatch_trainer.cli; {check}") == []
