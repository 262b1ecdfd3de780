"""The files in which the check stage shows DVC what it cannot watch itself."""

import os
from pathlib import Path

CODE = Path("data", "code")  # fingerprints of the installed package
STATE = Path("data", "state")
EXPERIMENT = STATE / "experiment"  # whether this run is one
STOCK = STATE / "stock"  # checksums of the stock lists, since dvc.yaml cannot have an optional dependency


def is_experiment() -> bool:
    return "DVC_EXP_BASELINE_REV" in os.environ  # DVC sets it for the stages of every experiment
