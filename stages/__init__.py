"""One script for each DVC stage, run as `python -m stages.<stage> <name>`."""

import sys
from pathlib import Path

# Stages run the project's own copy of the code, which is what dvc.yaml tracks, even where another is installed.
sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

from nextitem.core.process import speed_up

speed_up()
