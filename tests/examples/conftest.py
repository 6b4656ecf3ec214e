import sys
from pathlib import Path

# The examples and the benchmarks are scripts, which import their neighbours.
sys.path += [str(Path(__file__).parents[2] / folder) for folder in ("examples", "benchmarks")]
