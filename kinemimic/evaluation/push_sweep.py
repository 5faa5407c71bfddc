"""The largest push that a policy survives, by the protocol of the DeepMimic paper."""

from contextlib import closing

import numpy as np

from env.environment import CharacterEnv
from env.mdp.pushes import PUSH_SECONDS
from env.scene import Scene
from env.spec import Array, Done, InputError, Step, log
from kinemimic.evaluation.simulation import in_clip_axes
from kinemimic.policy.policy import Policy
from learning.rollout import Rollout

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


def survivors(policy: Policy, times: Array, forces: Array, watched: Array) -> Array:
    """(pushes,) whether the character stays up when each of (pushes, 3) `forces` comes at its time
    in the clip, and is `watched` for so many seconds from then."""
    scene = in_clip_axes(policy.scene)
    clip, rate, count = scene.clips[0], scene.physics.control_rate, len(times)
    # Whole steps before each push, so that it begins exactly at its time.
    leads = (rate * np.minimum(LEAD_IN_SECONDS, times + clip.loops * LEAD_IN_SECONDS)).astype(int)
    standing = np.ones(count, bool)

    def push(rollout: Rollout) -> None:
        due = np.flatnonzero(rollout.playing & (leads == rollout.steps))
        env.push(due, PELVIS, forces[due], PUSH_SECONDS)

    def watch(rollout: Rollout, step: Step) -> None:
        standing[rollout.playing & (step.done == Done.FAILED)] = False
        rollout.playing &= rollout.steps < leads + rate * watched

    with closing(CharacterEnv(scene, count, "test", seed=0)) as env:
        starts = enumerate((times - leads / rate) % clip.seconds)
        first = np.vstack([env.reset(np.array([n]), start) for n, start in starts])
        Rollout(env, policy.inference, first, [push], [watch]).run(endings=[Done.FAILED])
    return standing


def count_survivors(policy: Policy, forces: Array) -> int:
    """How many of (pushes, 3) `forces` at mid-cycle are survived before the first that is not."""
    clip = policy.scene.clips[0]
    middles = np.full(len(forces), clip.seconds / 2)
    # A clip that ends early is watched in its last pose, since falling takes time.
    left = middles.clip(WATCH_SECONDS if clip.loops else AFTER_END_SECONDS, WATCH_SECONDS)
    return int(survivors(policy, middles, forces, PUSH_SECONDS + left).cumprod().sum())


def _largest_survived(policy: Policy, direction: str) -> int | None:
    newtons = np.arange(0, MAX_NEWTONS + 1, STEP_NEWTONS)
    for first in range(0, len(newtons), _PUSHES_AT_ONCE):
        batch = newtons[first : first + _PUSHES_AT_ONCE]
        log.info("Pushing %s with %d to %d N", direction, batch[0], batch[-1])
        count = count_survivors(policy, np.outer(batch, DIRECTIONS[direction]))
        if count < len(batch):
            return int(newtons[first + count - 1]) if first + count else None
    log.warning("No %s push up to %d N, the largest tried, made it fall", direction, MAX_NEWTONS)
    return MAX_NEWTONS
