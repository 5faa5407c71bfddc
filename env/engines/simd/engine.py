"""The simd engine behind the interface that every engine has."""

import numpy as np

from env import terrain
from env.character.model import Character, Joint
from env.engines.base import Simulator, Variation, colliding_pairs
from env.engines.simd import block, model, step
from env.math import lanes
from env.settings import PhysicsSettings
from env.spec import Array

_FLAT_FLOOR = (0.0, 1.0, 0.0, 0.0)
_AROUND = np.indices((3, 3)).reshape(2, -1).T - 1


class SimdEngine(Simulator):
    """The batch's own arrays are the state; the kernels keep only the last contact impulses."""

    default_update_substeps = 4

    def __init__(self, character: Character, physics: PhysicsSettings, num_envs: int) -> None:
        super().__init__(character, physics, num_envs)
        # These may differ between characters, and change between steps.
        self.factors = np.ones((num_envs, len(character.joints), block.FACTORS))  # mass, Kp, Kd
        self.surfaces = np.tile([*_FLAT_FLOOR, physics.friction], (num_envs, 1))  # as `Block`'s
        self._tiles = np.zeros((num_envs, block.TILE_ROWS))
        self._build_props()

    def vary(self, ids: Array, variation: Variation) -> None:
        self.factors[ids] = np.stack([variation.mass, variation.kp, variation.kd], axis=2)
        self.surfaces[ids, 4] = variation.friction

    def _build_props(self) -> None:
        """A prop is one more tree, of one link, after the character's."""
        world, pairs = self.character, colliding_pairs(self.character, self.physics)
        if self.prop:
            joints = world.joints
            pairs += [
                (j, len(joints)) for j, each in enumerate(joints) if each.body.collision_group
            ]
            prop = Joint(name="prop", kind="root", parent=-1, body=self.prop)
            world = Character(joints=(*joints, prop))
        self.model = model.build(world, pairs, self.physics.ground_steps > 0)
        self._scratch = block.allocate(self.model, world.pose_size)
        blocks = -(-self.num_envs // lanes.WIDTH)
        self.impulses = lanes.zeros(blocks, 3 * block.slot_count(self.model))

    def _store(self, ids: Array) -> None:
        self.impulses[ids // lanes.WIDTH, :, ids % lanes.WIDTH] = 0.0

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        count = self.num_envs
        inputs = targets, self._wrenches.reshape(count, -1), self.factors.reshape(count, -1)
        if self.physics.is_uneven:
            self._lay_ground()
        outputs = self.torques, self.touched, self.blown
        batch = step.Batch(
            self._pose, self._velocity, *inputs, self.surfaces, self._tiles, *outputs
        )
        if self.prop is None:
            self._run(batch, pd_steps)
            return
        pose, velocity = self._props[:, :7], self._props[:, 7:]
        at_rest, no_columns = np.zeros_like(velocity), np.zeros((count, 0))
        factors, untouched = np.ones((count, block.FACTORS)), np.zeros((count, 1), bool)
        extras = pose, velocity, pose, at_rest, factors, no_columns, no_columns, at_rest, untouched
        joined = [np.hstack(both) for both in zip(batch, extras, strict=False)]
        whole = step.Batch._make([*joined, self.blown])
        self._run(whole, pd_steps)
        for own, both in zip(batch, joined, strict=False):
            if own is not targets:
                own[:] = both[:, : own.shape[1]]
        pose[:], velocity[:] = whole.pose[:, -7:], whole.velocity[:, -6:]

    def _lay_ground(self) -> None:
        grounds, roots = self.grounds, self._pose[:, :3]
        cosines, sines = np.cos(grounds[:, terrain.SLOPE]), np.sin(grounds[:, terrain.SLOPE])
        self.surfaces[:, 0], self.surfaces[:, 1] = -sines, cosines
        middles = np.rint(terrain.places(grounds, roots))
        self._tiles[:, : block.ORIGIN] = terrain.tile_heights(grounds, middles[:, None] + _AROUND)
        self._tiles[:, block.ORIGIN :] = terrain.places(grounds, roots * (1, 0, 1)) - middles

    def _run(self, batch: step.Batch, pd_steps: int) -> None:
        physics, is_robot = self.physics, self.character.robot is not None
        options = step.Options(
            pd_steps,
            physics.num_sim_substeps,
            self.timestep,
            self.pd_horizon,
            physics.torque_limit_mode == "axis",
            physics.gravity,
            physics.late_contacts,
            is_robot,
            physics.ground_steps > 0,
        )
        step.step(self.model, options, batch, self.impulses, *self._scratch)
