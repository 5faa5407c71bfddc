"""The scene that a policy file, a checkpoint or an ONNX file stores."""

from pathlib import Path
from typing import Any

import numpy as np

from env.character.model import Character
from env.motion.clips import Clip
from env.scene import Scene
from env.settings import EpisodeSettings, PhysicsSettings
from env.spec import InputError
from env.tasks import TASKS, Tracking


def restore_scene(path: Path, content: Any) -> Scene:
    """The inverse of `Scene.to_dict`. Compiled kernels trust its indices, so they are checked."""
    try:
        scene = _from_dict(content)
        if not sum(clip.weight for clip in scene.clips) > 0 or not all(
            clip.durations.shape == clip.poses.shape[:-1]
            and clip.durations[:-1].min() > 0
            and np.isfinite(clip.poses.sum() + clip.seconds)
            for clip in scene.clips
        ):
            raise ValueError("its clips are incomplete")
    except (LookupError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path}: damaged: its scene cannot be read ({reason:.200})") from None
    return scene


def _from_dict(content: Any) -> Scene:
    """Arrays may have become lists on the way."""
    task, character = content["task"], Character.model_validate(content["character"])
    root, *others = character.joints
    if (root.kind, root.parent) != ("root", -1) or not all(
        joint.kind != "root" and 0 <= joint.parent <= index for index, joint in enumerate(others)
    ):
        raise ValueError("the joints are not a tree")
    settings = TASKS.get(task.get("scene", ""), Tracking).Settings  # --scene may yet replace it
    return Scene(
        character,
        tuple(
            Clip(
                **{**clip, **{name: np.array(clip[name], float) for name in ("durations", "poses")}}
            )
            for clip in content["clips"]
        ),
        PhysicsSettings.model_validate(content["physics"]),
        EpisodeSettings.model_validate(content["episode"]),
        settings(**{key: task[key] for key in settings.model_fields if key in task}),
    )
