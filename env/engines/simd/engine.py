"""The simd engine behind the interface that every engine has."""

import numpy as np

from env.character import Character, Joint
from env.engines.base import THROWN_BOX, Simulator, Variation, colliding_pairs
from env.engines.simd import block, lanes, model, step
from env.settings import PhysicsSettings
from env.spec import Array

_FLAT_FLOOR = (0.0, 1.0, 0.0, 0.0)


class SimdEngine(Simulator):
    """The batch's own arrays are the state; the kernels keep only the last contact impulses."""

    default_update_substeps = 4

    def __init__(self, character: Character, physics: PhysicsSettings, num_envs: int) -> None:
        super().__init__(character, physics, num_envs)
        # These may differ between characters, and change between steps.
        self.factors = np.ones((num_envs, len(character.joints), block.FACTORS))  # mass, Kp, Kd
        self.surfaces = np.tile([*_FLAT_FLOOR, physics.friction], (num_envs, 1))  # as `Block`'s
        self._box: tuple[Array, Array] | None = None  # its (1, 7) pose and (1, 6) velocity
        self._build()

    def vary(self, ids: Array, variation: Variation) -> None:
        self.factors[ids] = np.stack([variation.mass, variation.kp, variation.kd], axis=2)
        self.surfaces[ids, 4] = variation.friction

    def remove_box(self) -> None:
        if self._box:
            self._box = None
            self._build()

    def box_pose(self) -> Array | None:
        return self._box[0][0].copy() if self._box else None

    def _add_box(self, position: Array, velocity: Array) -> None:
        self._box = np.array([[*position, 1.0, 0, 0, 0]]), np.array([[*velocity, 0.0, 0, 0]])
        self._build()

    def _build(self) -> None:
        """The box is one more tree, of one link, after the character's."""
        world, pairs = self.character, colliding_pairs(self.character, self.physics)
        if self._box:
            joints = world.joints
            pairs += [
                (j, len(joints)) for j, each in enumerate(joints) if each.body.collision_group
            ]
            box = Joint(name="box", kind="root", parent=-1, body=THROWN_BOX)
            world = Character(joints=(*joints, box))
        self.model = model.build(world, pairs)
        self._scratch = block.allocate(self.model, world.pose_size)
        blocks = -(-self.num_envs // lanes.WIDTH)
        self.impulses = lanes.zeros(blocks, 3 * block.slot_count(self.model))

    def _store(self, ids: Array) -> None:
        self.impulses[ids // lanes.WIDTH, :, ids % lanes.WIDTH] = 0.0

    def _simulate(self, targets: Array) -> None:
        count = self.num_envs
        inputs = targets, self._wrenches.reshape(count, -1), self.factors.reshape(count, -1)
        outputs = self.torques, self.touched, self.blown
        batch = step.Batch(self._pose, self._velocity, *inputs, self.surfaces, *outputs)
        if self._box is None:
            self._run(batch)
            return
        pose, velocity = self._box
        at_rest, no_columns = np.zeros_like(velocity), np.zeros((1, 0))
        extras = pose, velocity, pose, at_rest, np.ones((1, block.FACTORS)), no_columns, at_rest
        untouched = np.zeros((1, 1), bool)
        joined = [np.hstack(both) for both in zip(batch, (*extras, untouched), strict=False)]
        whole = step.Batch._make([*joined, self.blown])
        self._run(whole)
        for own, both in zip(batch, joined, strict=False):
            if own is not targets:
                own[:] = both[:, : own.shape[1]]
        self._box = whole.pose[:, -7:], whole.velocity[:, -6:]

    def _run(self, batch: step.Batch) -> None:
        physics, is_robot = self.physics, self.character.robot is not None
        options = step.Options(
            self.pd_steps,
            physics.num_sim_substeps,
            self.timestep,
            self.pd_horizon,
            physics.torque_limit_mode == "axis",
            physics.gravity,
            physics.late_contacts,
            is_robot,
        )
        step.step(self.model, options, batch, self.impulses, *self._scratch)
