"""onnxruntime itself is never loaded here, so that a failure sends nothing."""

import subprocess
import sys

import pytest

STAND_IN = "import os; print(os.environ.get('ORT_DISABLE_TELEMETRY')); raise SystemExit"
USE = """
from hamguard_learner.features.encoder import MODEL, TOKENIZER, Encoder, Manifest
files = {MODEL: b"", TOKENIZER: b""}
Encoder(Manifest.of("any", files), files)
"""


@pytest.mark.parametrize("inherited", [{}, {"ORT_DISABLE_TELEMETRY": "0"}])
def test_telemetry_is_off_before_onnxruntime_is_imported(tmp_path, inherited):
    (tmp_path / "onnxruntime.py").write_text(STAND_IN)
    environment = {"PYTHONPATH": str(tmp_path), **inherited}
    assert subprocess.check_output([sys.executable, "-c", USE], env=environment, text=True) == "1\n"
