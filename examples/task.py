"""Add a task: imitate the clip in a corridor, with a critic that sees how near the walls are."""

from dataclasses import replace

import numpy as np
from pydantic import Field

import kinemimic


class Corridor(kinemimic.Imitate):
    class Settings(kinemimic.Imitate.Settings):
        corridor_width: float = Field(1.0, gt=0)
        """Metres between the walls. To reach one is to fail."""

    def observe(self, state: kinemimic.Kinematics, ids: np.ndarray) -> np.ndarray:
        return np.hstack([super().observe(state, ids), state.pose[:, 2:3]])  # the root's z

    def observe_groups(self, state: kinemimic.Kinematics, ids: np.ndarray) -> dict[str, np.ndarray]:
        return {"critic": self.clearances(state)}

    def advance(self, state: kinemimic.Kinematics, fallen: np.ndarray) -> kinemimic.StepOutcome:
        outcome = super().advance(state, fallen)
        return replace(outcome, failed=outcome.failed | (self.clearances(state).min(axis=1) < 0))

    def clearances(self, state: kinemimic.Kinematics) -> np.ndarray:
        """(characters, 2) metres from the root to each wall."""
        return self.settings.corridor_width / 2 + state.pose[:, 2:3] * [1, -1]


kinemimic.register_task("corridor", Corridor)

if __name__ == "__main__":
    keys = {"scene": "corridor", "corridor_width": 0.6, "output_path": "output/corridor"}
    print(kinemimic.train(arg_file="args/train_humanoid3d_walk_args.txt", **keys))
