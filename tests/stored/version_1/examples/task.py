"""Add a task: imitate the clip, but never get more than half a metre to its side."""

from dataclasses import replace

import numpy as np

import kinemimic

HALF_WIDTH = 0.5  # m


class Corridor(kinemimic.Imitate):
    def observe(self, state: kinemimic.Kinematics, ids: np.ndarray) -> np.ndarray:
        return np.hstack([super().observe(state, ids), state.pose[:, 2:3]])  # the root's z

    def advance(self, state: kinemimic.Kinematics, fallen: np.ndarray) -> kinemimic.StepOutcome:
        verdict = super().advance(state, fallen)
        return replace(verdict, failed=verdict.failed | (abs(state.pose[:, 2]) > HALF_WIDTH))


kinemimic.register_task("corridor", Corridor)

if __name__ == "__main__":
    walk = "args/train_humanoid3d_walk_args.txt"
    print(kinemimic.train(arg_file=walk, scene="corridor", output_path="output/corridor"))
