"""The largest push that a policy survives, by the protocol of the DeepMimic paper."""

import math
from contextlib import closing

import numpy as np

from env.environment import CharacterEnv
from env.mdp.shoves import PUSH_SECONDS
from env.scene import Scene
from env.spec import Array, Done, InputError, log
from kinemimic.evaluation.rollout import in_clip_axes
from kinemimic.policy.policy import Policy

DIRECTIONS = {"forward": (1.0, 0.0, 0.0), "sideways": (0.0, 0.0, 1.0)}  # in the clip's axes
STEP_NEWTONS, MAX_NEWTONS = 10, 3000
# Our own choices: time to settle into the policy's own gait, and time to fall.
LEAD_IN_SECONDS, WATCH_SECONDS, AFTER_END_SECONDS = 1.0, 5.0, 1.0
_PUSHES_AT_ONCE = 16
PELVIS = 0


def sweep(policy: Policy) -> dict[str, int | None]:
    """Newtons in each direction; None if the character falls without a push."""
    require_falls(policy.scene, "push_sweep")
    return {name: _largest_survived(policy, name) for name in DIRECTIONS}


def require_falls(scene: Scene, key: str) -> None:
    if not (scene.fall_bodies.any() or dict(scene.task).get("enable_root_rot_fail")):
        raise InputError(
            f"--{key}: nothing counts as a fall in this scene; give "
            "--enable_root_rot_fail true, or name --fall_contact_bodies"
        )


def count_survivors(policy: Policy, forces: Array) -> int:
    """How many of (pushes, 3) `forces`, in order, are survived before the first that is not."""
    scene = in_clip_axes(policy.scene)
    clip, rate = scene.clips[0], scene.physics.control_rate
    middle = clip.seconds / 2
    # Whole steps, so that the push begins exactly at mid-cycle.
    lead_in = int(rate * (LEAD_IN_SECONDS if clip.loops else min(LEAD_IN_SECONDS, middle)))
    start = (middle - lead_in / rate) % clip.seconds if clip.loops else middle - lead_in / rate
    survivors = len(forces)
    with closing(CharacterEnv(scene, len(forces), "test", seed=0)) as env:
        observations, hidden = env.reset(start_time=start), policy.new_hidden(len(forces))
        # A clip that ends early is watched in its last pose, since falling takes time.
        seconds = (
            WATCH_SECONDS if clip.loops else min(WATCH_SECONDS, max(middle, AFTER_END_SECONDS))
        )
        for count in range(-lead_in, math.ceil(rate * (PUSH_SECONDS + seconds))):
            share = min(PUSH_SECONDS * rate - count, 1.0)  # of this step that the push fills
            if count >= 0 and share > 0:
                for index in range(survivors):
                    env.engine.apply_force(index, PELVIS, share * forces[index])
            step = env.step(policy.act(observations, hidden))
            observations = step.observations
            fallen = np.flatnonzero(step.done == Done.FAILED)
            if len(fallen):
                survivors = min(survivors, int(fallen[0]))
                observations[fallen] = env.reset(fallen)  # on their feet they cost less
            if not survivors:
                break
    return survivors


def _largest_survived(policy: Policy, direction: str) -> int | None:
    newtons = np.arange(0, MAX_NEWTONS + 1, STEP_NEWTONS)
    for first in range(0, len(newtons), _PUSHES_AT_ONCE):
        batch = newtons[first : first + _PUSHES_AT_ONCE]
        log.info("Pushing %s with %d to %d N", direction, batch[0], batch[-1])
        survivors = count_survivors(policy, np.outer(batch, DIRECTIONS[direction]))
        if survivors < len(batch):
            return int(newtons[first + survivors - 1]) if first + survivors else None
    log.warning("No %s push up to %d N, the largest tried, made it fall", direction, MAX_NEWTONS)
    return MAX_NEWTONS
