"""ruff on all code, tests and notebooks; mypy on the source."""

import subprocess
import sys

from tools import ROOT

if __name__ == "__main__":
    commands = (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"])
    sys.exit(max(subprocess.call([sys.executable, "-m", *command], cwd=ROOT) != 0 for command in commands))
