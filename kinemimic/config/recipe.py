"""What a new tracking run takes where the user gives no key. Much of it follows from the clips.

These are not the settings' own defaults, which a stored policy, a resumed run, `make_env` and
DeepMimic's agents keep.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from env import kinematics
from env.motion import Clip
from env.scene import Scene
from env.tasks.reflexes import legs
from kinemimic.config.motions import MOST_SKILLS
from kinemimic.config.scenes import with_nimble_feet
from kinemimic.config.settings import BUDGET_KEYS
from kinemimic.config.values import Config
from learning.settings import RunSettings

TASKS = ("imitate", "imitate_robot")
_ALWAYS = {"foot_damping": 0.01, "start_offset": 0.1}
_PLANTING_WEIGHT, _SMOOTHNESS = 2.0, 0.2
# A long take's falls are decided a second before they show, and a robot's too. So the horizon is
# long, a step out of line costs little, and the critic, not the noisy rollout, carries the credit.
_FORGIVING = {"balance_weight": 0.3, "stray_speed": 1.5}
_FAR_SIGHTED = {"td_lambda": 0.5, "noise_start": 0.27, "noise_end": 0.05}
# Planting would cost the steps that save a fall. A few tests would say most of their own clips.
_FOR_A_LIBRARY = {"planting_weight": 0.0, "start_offset": 0.35, "test_episodes": 32}
# A batch shows each kind of moment only a few times, and the critic knows each less well.
_LIBRARY_AGENT = {
    "batch_size": 16384,
    "minibatch_size": 2048,
    "target_kl": 0.08,
    "td_lambda": 0.8,
    "noise_start": 0.2,
    "noise_end": 0.06,
    "averaged_share": 0.25,  # each iteration's weights favour the few takes that it drew
    # Over so long a run, weights grow by chance alone, and most ReLUs would die.
    "activation": "leaky_relu",
    "actor_weight_decay": 8e-5,
    "critic_weight_decay": 5e-7,
    "critic_stepsize": 2e-3,
}
# From a library's policy there is no skill to search for, and few falls: what is left is the fit.
_FITTING = {"balance_weight": 1.0, "start_offset": 0.03, "helping_share": 0.0}
_FITTING_AGENT = {
    "discount": 0.95,
    "td_lambda": 0.9,
    "batch_size": 4096,
    "actor_stepsize": 4e-4,
    "action_weight": 0.03,
    "noise_start": 0.18,
    "noise_end": 0.025,
    "averaged_share": 0.1,
}
_FITTING_TEST_SHARE = 0.02  # of a budget; its tests steer little, and play to the end
_HURRIES = (*BUDGET_KEYS, "target_return")
_HORIZON_SECONDS = 5 / 3
_LONG_SECONDS = 5.0  # past which a phase says too little of what comes next
_WIDE_SECONDS = 30.0
_SAMPLES_PER_SECOND = 400_000  # of the clips, for the search
_HOLD_SECONDS, _CHANGE_SECONDS = 2.0, 2.0
_TRANSITION_SECONDS = 1.25  # a typical one's
# A last pose can be held if the body is this slow, and this near to being over what it rests on.
_HELD_SPEED, _HELD_LEAN, _RESTING_M = 1.5, 0.25, 0.05  # m/s, m


def applied(scene: Scene, config: Config, algorithm: str) -> tuple[Scene, dict[str, Any]]:
    """The scene with the recipe, and the defaults of the run's other keys.

    A scene that `is_general` keeps what its policy observes, and how it acts.
    """
    keys: dict[str, Any] = dict(_ALWAYS)
    if algorithm == "ppo":  # it sets in as the run goes on, which would outdate replayed rewards
        keys["planting_weight"] = _PLANTING_WEIGHT
    count, seconds = len(scene.clips), float(scene.motions.seconds.sum())
    keys["library"] = config.values.get("library", count > MOST_SKILLS)
    if 1 < count <= MOST_SKILLS and not keys["library"]:
        keys["change_seconds"] = _CHANGE_SECONDS
    if config.values.get("change_seconds", keys.get("change_seconds")):
        seconds += _TRANSITION_SECONDS * count * (count - 1)
    if (ending := [c for c in scene.clips if not c.loops]) and all(
        _holds(scene, c) for c in ending
    ):
        keys["hold_end_frame"] = _HOLD_SECONDS
    robot, is_long = scene.character.robot, seconds > _LONG_SECONDS
    is_rough, tracks_any = scene.physics.is_uneven, keys["library"] or is_general(scene)
    if robot:
        del keys["foot_damping"]
    elif is_long or is_rough or tracks_any:
        keys |= {"observation_layout": "general" if tracks_any else "preview"}
        keys |= {"late_contacts": True}
    if robot or is_long or is_rough or keys["library"]:
        keys |= _FORGIVING
    if keys["library"]:
        keys |= _FOR_A_LIBRARY
        if legs(scene.character) is not None and not is_general(scene):
            keys["action_layout"] = "reflex_offset"
    is_fitting = is_general(scene) and count == 1 and not (keys["library"] or is_rough)
    if is_fitting:
        keys |= _FITTING
        if any(config.values.get(key) for key in BUDGET_KEYS):
            keys["test_share"] = _FITTING_TEST_SHARE
    is_hurried = any(config.values.get(key) for key in _HURRIES)
    can_fall = scene.fall_bodies_by_clip.any()  # else no push is too large, and none teaches
    if algorithm == "ppo" and can_fall and not (robot or is_long or is_rough or is_hurried):
        keys["sturdiness"] = 1.0
    if "agent_files" not in config:  # else that says all there is to say of the agent
        keys["smoothness"] = _SMOOTHNESS
        if robot or is_long or keys["library"]:
            steps = max(_HORIZON_SECONDS * scene.physics.control_rate, 1)
            keys |= _FAR_SIGHTED | {"discount": round(1 - 1 / steps, 4)}
        if keys["library"]:
            keys |= _LIBRARY_AGENT
        if is_fitting:
            keys |= _FITTING_AGENT
        if seconds > _WIDE_SECONDS:
            keys["actor_layers"] = keys["critic_layers"] = (256, 256)
    keys["search_samples"] = max(RunSettings().search_samples, round(_SAMPLES_PER_SECOND * seconds))
    return with_defaults(scene, config, keys), keys


def is_general(scene: Scene) -> bool:
    """Whether its policy is of no clip in particular, so that a run from it is a new one."""
    return scene.task.observation_layout == "general"


def with_defaults(scene: Scene, config: Config, keys: dict[str, Any]) -> Scene:
    """With those of `keys` that the user has not given."""
    physics = config.build(type(scene.physics), dict(scene.physics) | keys)
    task = config.build(type(scene.task), dict(scene.task) | keys)
    character = with_nimble_feet(scene.character, physics.foot_damping)
    return replace(scene, character=character, physics=physics, task=task)


def _holds(scene: Scene, clip: Clip) -> bool:
    first = max(int(clip.times.searchsorted(clip.seconds - 0.1)) - 1, 0)
    state = kinematics.forward(scene.character, clip.poses[[first, -1]])
    before, centre = state.com[:, :3]
    resting = state.body_positions[1, state.clearances[1] < _RESTING_M]
    if not len(resting):
        return False
    lean = (centre - centre.clip(resting.min(axis=0), resting.max(axis=0)))[::2]
    speed = np.linalg.norm(centre - before) / (clip.seconds - clip.times[first])
    return bool(speed < _HELD_SPEED and np.linalg.norm(lean) < _HELD_LEAN)
