"""Domain randomization: events that vary the start, the physics, the actuators and the sensors."""

import math

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.character.roles import Roles
from env.engines.state import KD, KP, MASS
from env.math import vectors as v
from env.math.lanes import Index
from env.math.random import normal, uniform
from env.mdp.context import Context, provide, remember
from env.mdp.rewards import ramp
from env.mdp.terms import EVENTS, Event, listed, observation
from env.program import Call
from env.spec import Array

# At strength 1. Each is half the width of a uniform draw.
_MASS, _LINK_MASS, _GAIN = 0.12, 0.1, 0.15  # shares: of the whole body, and of each link or joint
# Of the pose, then of the velocity: on the root's three numbers, its next three, and each joint's.
SENSOR_NOISE = (0.03, 0.03, 0.01), (0.15, 0.2, 0.5)
ESTIMATOR_NOISE = (0.25, 0.05), (0.5, 0.2)  # on the root's alone: BeyondMimic's
ENCODER_OFFSET = 0.01  # rad
CENTRE_SHIFT = 0.025, 0.05, 0.05  # m, of the torso's centre of mass: forward, up and sideways
_DAMPING = -0.6, 1.8  # of Kd; a draw under 0 adds none
_FRICTION = 0.3, 1.3  # the range, which also takes in the scene's own
_DELAY = -0.005, 0.025  # s; a draw is held within one control step, or `strength` of them
_WARM_UP, _SEVERITIES = (0.05, 0.5), (0.2, 1.0)  # shares of the schedules; at each end of those


def _offset_start(env: int, state: States, seeds: Array, start_offset: float) -> None:
    """Over a long take a character drifts, and a policy that has never been off then falls."""
    for axis in 0, 2:
        state.pose[env, axis] += start_offset * normal(seeds, env)
        state.velocity[env, axis] += start_offset * normal(seeds, env)


def _warm_up(n: Index, severity: Array, randomization: float, progress: Array) -> None:
    severity[0] = randomization * ramp(progress, _WARM_UP, _SEVERITIES)


def _vary_physics(
    env: int,
    factors: Array,
    friction: Array,
    mass_factor: Array,
    seeds: Array,
    own_friction: float,
    strength: float,
    severity: Array,
) -> None:
    strength *= severity[0]
    mass_factor[env] = whole = 1 + strength * uniform(seeds, env, -_MASS, _MASS)
    for link in factors[env]:
        link[MASS] = whole * (1 + strength * uniform(seeds, env, -_LINK_MASS, _LINK_MASS))
        link[KP] = 1 + strength * uniform(seeds, env, -_GAIN, _GAIN)
        link[KD] = 1 + strength * uniform(seeds, env, -_GAIN, _GAIN)
    least, most = min(0.75 * own_friction, _FRICTION[0]), max(own_friction, _FRICTION[1])
    drawn = uniform(seeds, env, least, most)
    friction[env] = own_friction + min(strength, 1.0) * (drawn - own_friction)


def _add_damping(env: int, factors: Array, seeds: Array, strength: float, severity: Array) -> None:
    """A gearbox's, on every joint alike. It takes the place of the Kd that `physics` drew."""
    more = max(uniform(seeds, env, *_DAMPING), 0.0)
    for link in factors[env]:
        link[KD] = 1 + strength * severity[0] * (more + uniform(seeds, env, -_GAIN, _GAIN))


def _draw_delay(
    env: int,
    delay: Array,
    last_targets: Array,
    state: States,
    seeds: Array,
    step_seconds: float,
    strength: float,
    severity: Array,
) -> None:
    seconds = strength * severity[0] * uniform(seeds, env, *_DELAY)
    delay[env] = v.clip(seconds / step_seconds, 0.0, last_targets.shape[1] - 1.0)
    for targets in last_targets[env]:
        v.copy(state.pose[env], targets, 0)


def _delay(
    n: Index, targets: Array, last_targets: Array, delay: Array, links: Array, dofs: Array
) -> None:
    """Targets that arrive late count as their mean over the step."""
    queue = last_targets[n]
    for age in range(len(queue) - 1, 0, -1):
        v.copy(queue[age - 1], queue[age], 0)
    v.copy(targets[n], queue[0], 0)
    for age in range(1, len(queue)):
        k.subtract_poses(links, queue[age - 1], queue[age], dofs[n])
        k.move_pose(links, targets[n], dofs[n], v.clip(delay[n] - (age - 1), 0.0, 1.0), targets[n])


def _draw_centre(env: int, centre: Array, seeds: Array, strength: float, severity: Array) -> None:
    for axis in range(3):
        centre[env, axis] = strength * severity[0] * CENTRE_SHIFT[axis] * uniform(seeds, env, -1, 1)


def _shift_centre(
    env: int, wrenches: Array, centre: Array, state: States, links: Array, roles: Roles
) -> None:
    """The torque of the torso's weight, moved so far. No engine needs another model for that."""
    rows, torso = state.rows[env], roles.torso
    arm = v.rotate(v.quaternion_at(rows[torso], k.JOINT_ROTATION), v.vector_at(centre[env], 0))
    torque = v.cross(arm, (0.0, -9.81 * links[torso]["mass"], 0.0))
    v.put(wrenches[env, torso], 3, v.add(v.vector_at(wrenches[env, torso], 3), torque))


def _draw_offsets(env: int, offsets: Array, seeds: Array, strength: float, severity: Array) -> None:
    for dof in range(6, offsets.shape[1]):
        offsets[env, dof] = strength * severity[0] * ENCODER_OFFSET * uniform(seeds, env, -1, 1)


def _offset_targets(n: Index, targets: Array, offsets: Array, links: Array) -> None:
    """A servo goes by its own encoder."""
    k.move_pose(links, targets[n], offsets[n], -1.0, targets[n])


def _draw_estimates(env: int, noise: Array, seeds: Array, strength: float, severity: Array) -> None:
    for part in range(2):
        for dof in range(6):
            width = strength * severity[0] * ESTIMATOR_NOISE[part][dof // 3]
            noise[env, part, dof] = uniform(seeds, env, -width, width)


def _draw_noise(env: int, noise: Array, seeds: Array, strength: float, severity: Array) -> None:
    for part in range(2):
        for dof in range(noise.shape[2]):
            width = strength * severity[0] * SENSOR_NOISE[part][min(dof // 3, 2)]
            noise[env, part, dof] = uniform(seeds, env, -width, width)


def sensing(c: Context) -> tuple[States, list[Call]]:
    """The states that noisy sensors give, and the calls that bring them up to date."""
    sensed = States.on_lanes(c.character, c.count)
    return sensed, [*c.bind(_sense, sensed=sensed), *c.state.completing(sensed)]


def _sense(
    n: Index, sensed: States, state: States, noise: Array, offsets: Array, links: Array
) -> None:
    k.move_pose(links, state.pose[n], noise[n][0], 1.0, sensed.pose[n])
    k.move_pose(links, sensed.pose[n], offsets[n], 1.0, sensed.pose[n])
    for dof in range(noise.shape[2]):
        sensed.velocity[n][dof] = state.velocity[n][dof] + noise[n][1, dof]


@observation
def drawn_physics(n: Index, out: Array, delay: Array, mass_factor: Array, friction: Array) -> int:
    return v.append(out[n], 0, (delay[n], mass_factor[n], friction[n]))


@observation
def drawn_centre(n: Index, out: Array, centre: Array) -> int:
    return v.append(out[n], 0, v.scale(v.vector_at(centre[n], 0), 10.0))


@observation
def pending_targets(
    n: Index, out: Array, last_targets: Array, reference: States, links: Array, dofs: Array
) -> int:
    """The last targets, which a delay keeps, from the reference's pose."""
    at = 0
    for age in range(last_targets.shape[1] - 1):
        k.subtract_poses(links, reference.pose[n], last_targets[n][age], dofs[n])
        at = v.copy(dofs[n][6:], out[n], at)
    return at


def _last_targets(c: Context) -> Array:
    """(envs, 1 + steps of delay, pose), the newest first."""
    own = [each for each in dict(c.scene.task).get("events", ()) if each.startswith("action_delay")]
    strengths = [strength or 1.0 for *_, strength in listed(own, EVENTS, "events")]
    made = c.batch(1 + math.ceil(max(strengths, default=1.0)), c.character.pose_size)
    made[:] = c["rest"]
    return made


EVENTS["start_offset"] = Event([_offset_start])
EVENTS["warm_up"] = Event([_warm_up], [_warm_up])  # of the randomization that is listed after it
EVENTS["body_shapes"] = Event()  # a body is a batch's, so `env.batches` sees to this one
EVENTS["physics"] = Event([_vary_physics])
EVENTS["action_delay"] = Event([_draw_delay], [_delay])
EVENTS["sensor_noise"] = Event([_draw_noise], after_step=[_draw_noise])
EVENTS["joint_damping"] = Event([_add_damping])
# These two add to `sensor_noise`.
EVENTS["estimator_noise"] = Event([_draw_estimates], after_step=[_draw_estimates])
EVENTS["encoder_offsets"] = Event([_draw_offsets], [_offset_targets])
EVENTS["centre_of_mass"] = Event([_draw_centre], [_shift_centre])

provide(
    severity=lambda c: np.array([c["randomization"]]),  # a factor on every event's strength
    own_friction=lambda c: c.scene.physics.friction,
)
remember(
    delay=lambda c: c.batch(),  # in steps
    centre=lambda c: c.batch(3),
    offsets=lambda c: c.batch(c.character.dof_count),  # of the encoders
    last_targets=_last_targets,
    mass_factor=lambda c: c.batch(fill=1.0),
    noise=lambda c: c.batch(2, c.character.dof_count),  # on the pose, and on the velocity
)
