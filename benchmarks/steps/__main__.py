import argparse
import json
from importlib import import_module

from benchmarks.installation import scratch_installation

parser = argparse.ArgumentParser(
    prog="python -m benchmarks.steps", description="Cost and bytes for each step."
)
parser.add_argument("--rounds", type=int, default=5, choices=range(1, 101), metavar="N", help="default: 5")
rounds = parser.parse_args().rounds

with scratch_installation("benchmarks.steps.workflows"):
    results = import_module("benchmarks.steps.measure").measure(rounds)

print(f"{'':<22}{'ms a step':>10}{'x floor':>9}{'bytes a step':>14}")
for name, row in results.items():
    row["vs_floor"] = row["ms"] / results["floor"]["ms"]
    title = "bare insert and commit" if name == "floor" else f"{int(name):,} steps"
    print(f"{title:<22}{row['ms']:>10.3f}{row['vs_floor']:>9.1f}{row['bytes']:>14,.0f}")
print(
    json.dumps({name: {key: round(value, 3) for key, value in row.items()} for name, row in results.items()})
)
