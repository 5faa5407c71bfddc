"""Whether each aid to learning pays: train with and without it, on several clips and seeds.

    python scripts/ablate.py FOLDER CLIP ... [--base "KEYS"] [--variants "KEYS" ...]

A CLIP is an arg file or a take. Each run has one core and the same budget, and is scored by its
last test on the judge. FOLDER keeps the runs, and one that is there is not trained again. The table
has each clip's mean return over the seeds, and then the change from the base with its standard
error, over all clips and seeds.
"""

import argparse
import shlex
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from results import kept, kinemimic

from kinemimic.training import launch

SEEDS = 1, 2, 3

VARIANTS = "--helping_share 0.6", "--hard_start_share 0", "--limb_weight 0", "--late_contacts false"
_TEST = "--test_episodes", 16, "--test_share", 0.001, "--sturdiness", 0


def score(folder: Path, clip: Path, keys: str, seed: int) -> float:
    run = folder / clip.stem / "_".join([*keys.replace("--", "").split(), f"seed{seed}"])
    words = ["--arg_file" if clip.name.endswith("_args.txt") else "--motion_file", clip, *_TEST]
    words += [*shlex.split(keys), "--rand_seed", seed, "--output_path", run, "--overwrite", "true"]
    return float(kept(run / "train.json", lambda: kinemimic("train", *words))["normalized_return"])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--base", default="--max_samples 400000 --helping_share 0")
    parser.add_argument("--variants", nargs="+", default=VARIANTS)
    given = parser.parse_args()
    variants = ["", *given.variants]
    runs = product([f"{given.base} {keys}" for keys in variants], given.clips, SEEDS)
    with ThreadPoolExecutor(launch.core_count()) as pool:
        flat = list(pool.map(lambda run: score(given.folder, run[1], run[0], run[2]), runs))
    scores = np.reshape(flat, (len(variants), len(given.clips), len(SEEDS)))
    print(f"| Keys | {' | '.join(clip.stem for clip in given.clips)} | Change |")
    print("|---" * (len(given.clips) + 2) + "|")
    for keys, own in zip(variants, scores, strict=True):
        changes = (own - scores[0]).ravel()
        change = f"{changes.mean():+.3f} ± {changes.std(ddof=1) / changes.size**0.5:.3f}"
        means = " | ".join(f"{mean:.3f}" for mean in own.mean(axis=1))
        print(f"| `{keys or given.base}` | {means} | {change if keys else ''} |")


if __name__ == "__main__":
    main()
