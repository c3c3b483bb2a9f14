"""Run the speed benchmarks one after another; they print the tables of docs/figures.md."""

import subprocess
import sys
from pathlib import Path

SCRIPTS = ("chain_lines_speed.py", "batch.py", "sizes.py")

if __name__ == "__main__":
    print("| job | time | floor or peer | its time | ratio |\n|---|---|---|---|---|", flush=True)
    for script in SCRIPTS:
        subprocess.run([sys.executable, Path(__file__).with_name(script)], check=True)
