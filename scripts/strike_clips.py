"""Make the dataset of the shipped strike policy, from five takes of ACCAD's second male performer.

    python scripts/strike_clips.py TAKES FOLDER

TAKES holds them as accad_male2_NAME.bvh. FOLDER gets the clips, and their list, dataset.txt.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from env.character import kinematics
from env.character.model import Character
from env.formats.motion_file import write_clip
from env.math import rotation
from env.motion.clips import Clip
from env.retarget.importer import Options, import_take
from kinemimic.config.scenes import load_character
from kinemimic.config.values import Config

SPANS = {  # s
    "b9_walkturnleft90": (0.7, 4.2),
    "b12_walkturnright90": (0.7, 4.0),
    "b15_walkturnaround": (2.3, 5.2),
    "d2_walktoready": (0.9, 3.6),
    "e2_jabright": (0.35, 1.8),
}
FADE_FRAMES = 8


def joined(character: Character, name: str, first: Clip, second: Clip) -> Clip:
    """`second` is turned and moved to where `first` ends, and fades in over its last frames."""
    ending, poses = first.poses[-FADE_FRAMES:], second.poses.copy()
    turn = rotation.about_y(rotation.heading(ending[0, 3:7]) - rotation.heading(poses[0, 3:7]))
    poses[:, :3] = rotation.rotate(turn, poses[:, :3])
    poses[:, 3:7] = rotation.multiply(turn, poses[:, 3:7])
    poses[:, :3:2] += ending[0, :3:2] - poses[0, :3:2]
    change = kinematics.difference(character, ending, poses[:FADE_FRAMES])
    shares = np.linspace(0, 1, FADE_FRAMES)[:, None]
    poses[:FADE_FRAMES] = kinematics.displace(character, ending, shares * change)
    durations = np.append(first.durations[:-FADE_FRAMES], second.durations)
    return Clip(name, durations, np.vstack([first.poses[:-FADE_FRAMES], poses]), loops=False)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("takes", type=Path)
    parser.add_argument("folder", type=Path)
    given, character = parser.parse_args(), load_character(Config())
    *turns, ready, jab = (
        import_take(
            given.takes / f"accad_male2_{name}.bvh", character, Options(loop="none", start=a, end=b)
        ).clip
        for name, (a, b) in SPANS.items()
    )
    both = joined(character, "accad_male2_walk_and_jab", ready, jab)
    given.folder.mkdir(parents=True, exist_ok=True)
    entries = []
    for clip, weight in (both, 3), (jab, 1), *((turn, 1) for turn in turns):
        write_clip(given.folder / f"{clip.name}.txt", clip)
        entries.append({"Weight": weight, "File": f"{clip.name}.txt"})
    (given.folder / "dataset.txt").write_text(json.dumps({"Motions": entries}, indent=1))


if __name__ == "__main__":
    main()
