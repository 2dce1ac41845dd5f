"""Commands for maintainers, run through run.py. Not part of the wheel."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = ROOT / "notebooks"
