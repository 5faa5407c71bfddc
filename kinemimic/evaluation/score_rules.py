"""The one set of rules by which a clip is scored, and how a scene departs from it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from env.scene import Scene
from env.settings import TaskSettings
from kinemimic.config import falls

_SCENES = ("imitate", "imitate_amp", "heading_amp", "target_amp")  # a user's has its own rules
_TASK_KEYS = ("sync_char_root_pos", "sync_char_root_rot", "enable_root_rot_fail")


def apply(scene: Scene, kept: Collection[str] = ()) -> Scene:
    """The scene under the rules, but for the keys `kept`."""
    if scene.task.scene not in _SCENES:
        return scene
    usual = TaskSettings().model_dump(include=set(_TASK_KEYS) - set(kept))
    scene = replace(scene, task=scene.task.model_copy(update=usual))
    return scene if any(key in kept for key in falls.KEYS) else falls.from_clips(scene)


def departures(scene: Scene) -> list[str]:
    """Each as the words that would ask for it."""
    ruled = apply(scene)
    found = [
        f"--{key} {str(getattr(scene.task, key)).lower()}"
        for key in _TASK_KEYS
        if getattr(scene.task, key) != getattr(ruled.task, key)
    ]
    if np.array_equal(scene.fall_bodies_by_clip, ruled.fall_bodies_by_clip):
        return found
    if bodies := " ".join(map(str, np.flatnonzero(scene.fall_bodies))):
        return [f"--fall_contact_bodies {bodies}", *found]
    return ["--enable_char_contact_fall false", *found]
