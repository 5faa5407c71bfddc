"""Measure the wall time to a score, over several seeds.

    python scripts/time_to_score.py FOLDER SEEDS --arg_file FILE --target_return 0.9 [--key ...]

Each seed trains on every core until a test reaches the target or the budget ends. The time is
that of the whole command. The policy is then scored by `eval`, on episodes that it has not seen.
"""

import json
import statistics
import subprocess
import sys
import time
from typing import Any

from kinemimic import launch


def kinemimic(*words: str) -> dict[str, Any]:
    command = launch.rank_command(1, [*words, "--json"])
    result: dict[str, Any] = json.loads(subprocess.check_output(command))
    return result


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    folder, seeds, *keys = sys.argv[1:]
    times = []
    print("seed  ending   seconds    samples  return  survival")
    for seed in range(1, int(seeds) + 1):
        output, started = f"{folder}/seed{seed}", time.monotonic()
        own = ["--rand_seed", str(seed), "--output_path", output]
        run = kinemimic("train", "--num_workers", "auto", "--quiet", "true", *keys, *own)
        times.append(time.monotonic() - started)
        score = kinemimic("eval", "--model_files", output)
        print(
            f"{seed:4}  {run['ending']:7} {times[-1]:8.0f} {run['samples']:10,} "
            f"{score['normalized_return']:7.3f} {score['survival_rate']:9.2f}",
            flush=True,
        )
    print(f"median {statistics.median(times):.0f} s, longest {max(times):.0f} s")


if __name__ == "__main__":
    main()
