"""The simd engine behind the interface that every engine has."""

from env.character.model import Character, Joint
from env.engines.base import Engine, colliding_pairs
from env.engines.simd import block, model, step
from env.engines.state import State
from env.math import lanes
from env.program import Call
from env.settings import PhysicsSettings


class SimdEngine(Engine):
    """It steps the state in place, and keeps only the last contact impulses beside it."""

    per_character = "impulses", "torques"

    def __init__(self, character: Character, physics: PhysicsSettings, state: State) -> None:
        super().__init__(character, physics, state)
        self.torques = lanes.batch(self.num_envs, character.dof_count)
        self._build_props()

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
        self.impulses = lanes.batch(self.num_envs, 3 * block.slot_count(self.model))

    def _simulation(self, pd_steps: int) -> Call:
        physics, state = self.physics, self.state
        options = step.Options(
            pd_steps,
            physics.num_sim_substeps,
            self.timestep,
            self.pd_horizon,
            physics.torque_limit_mode == "axis",
            physics.gravity,
            physics.late_contacts,
            self.character.has_servos,
            physics.ground_steps > 0,
        )
        own = {"torques": self.torques, "impulses": self.impulses}
        parts = vars(state) | state.characters._asdict() | own
        batch = step.Batch(*(parts[name] for name in step.Batch._fields))
        return Call(
            step.step, self.model, options, batch, self.character.rest_pose(), *self._scratch
        )
