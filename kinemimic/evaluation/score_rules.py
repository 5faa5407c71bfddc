"""The one set of rules by which a clip is scored, and how a scene departs from it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from env.mdp.robot_layouts import GENERAL, WITH_ESTIMATOR
from env.motion import checks
from env.scene import Scene
from env.settings import FALL_KEYS
from env.tasks.amp.getting_up import falls_in_force

# A user's task has its own rules.
_TASKS = (
    *("imitate", "imitate_robot", "imitate_amp", "heading_amp", "target_amp"),
    *("heading_amp_getup", "strike_amp", "dribble_amp"),
)
_RULES = {"sync_char_root_rot": False, "enable_root_rot_fail": False}


def apply(scene: Scene, kept: Collection[str] = ()) -> Scene:
    """The scene under the rules, but for the keys `kept`."""
    if scene.task.name not in _TASKS:
        return scene
    rules = _RULES | {"sync_char_root_pos": follows_character(scene.task.observation_layout)}
    scene = scene.with_task(**{key: value for key, value in rules.items() if key not in kept})
    return scene if any(key in kept for key in FALL_KEYS) else with_falls_of_clips(scene)


def follows_character(layout: str) -> bool:
    """Whether a loop's reference moves onto the character. In a robot's controller it travels on,
    so a policy that sees its lag must have met one that adds up."""
    return layout not in (WITH_ESTIMATOR, GENERAL)


def departures(scene: Scene) -> list[str]:
    """Each as the words that would ask for it."""
    ruled = apply(scene)
    found = [
        f"--{key} {str(value).lower()}"
        for key, value in scene.task
        if value != getattr(ruled.task, key)
    ]
    if np.array_equal(falls_in_force(scene), falls_in_force(ruled)):
        return found
    if bodies := " ".join(map(str, np.flatnonzero(scene.fall_bodies))):
        return [f"--fall_contact_bodies {bodies}", *found]
    return ["--enable_char_contact_fall false", *found]


def with_falls_of_clips(scene: Scene) -> Scene:
    """Each clip's falls are the bodies that it keeps off the ground. The keys hold those shared."""
    bodies = set(range(len(scene.character.joints)))
    falls = [bodies - set(checks.ground_contacts(scene.character, c)) for c in scene.clips]
    shared = set.intersection(*falls)
    clips = tuple(
        replace(clip, fall_bodies=None if own == shared else tuple(sorted(own)))
        for clip, own in zip(scene.clips, falls, strict=True)
    )
    keys = {"fall_contact_bodies": tuple(sorted(shared)), "enable_char_contact_fall": bool(shared)}
    return replace(scene, clips=clips, episode=scene.episode.model_copy(update=keys))
