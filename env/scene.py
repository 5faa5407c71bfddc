"""A scene: all that is needed to rebuild an environment, and so all that a policy file stores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from env.character import kinematics
from env.character.model import Character
from env.character.roles import roles
from env.motion.clips import Clip, Motions
from env.motion.leads import leads
from env.settings import EngineName, EpisodeSettings, PhysicsSettings, TaskSettings
from env.spec import Array, InputError

# train: the settings as given. test: the score's rules. play: as test, but with no time limit,
# and with random pushes if they are set.
Mode = Literal["train", "test", "play"]


@dataclass(frozen=True, eq=False)
class Scene:
    given_character: Character  # with its own gains; `character` is the one simulated
    clips: tuple[Clip, ...]
    physics: PhysicsSettings = field(default_factory=PhysicsSettings)
    episode: EpisodeSettings = field(default_factory=EpisodeSettings)
    task: TaskSettings = field(default_factory=TaskSettings)  # to run it, the task's own subclass

    def __post_init__(self) -> None:
        count = len(self.given_character.joints)
        for key in ("fall_contact_bodies", "perturb_part_ids"):
            self.check_bodies(key, getattr(self.episode, key) or ())
        steps = self.physics.ground_steps
        if steps and steps > (legs := kinematics.standing_height(self.character)):
            raise InputError(
                f"--ground_steps {steps:g} is higher than the character's legs, of {legs:.2f} m"
            )
        for clip in self.clips:
            if clip.poses.shape[1] != self.character.pose_size:
                raise InputError(f"the clip {clip.name} is for another character")
            if not set(clip.fall_bodies or ()) <= set(range(count)):
                raise InputError(f"the clip {clip.name} has fall bodies that the character lacks")

    def check_bodies(self, key: str, bodies: Sequence[int]) -> None:
        if (body := max(bodies, default=0)) > (last := len(self.character.joints) - 1):
            raise InputError(f"--{key} {body}: the character's bodies are 0 to {last}")

    @cached_property
    def character(self) -> Character:
        given, seconds = self.given_character, self.physics.foot_damping
        return given if seconds is None or given.has_servos else _with_foot_damping(given, seconds)

    @property
    def is_library(self) -> bool:
        """Whether its clips are only examples, for a policy that is to track any."""
        return bool(dict(self.task).get("library"))

    @property
    def has_leads(self) -> bool:
        task: Any = self.task  # only tracking has the key
        return hasattr(task, "leads") and task.leads and self.character.has_servos

    @cached_property
    def motions(self) -> Motions:
        around = [leads(self.character, clip) for clip in self.clips if self.has_leads]
        return Motions(self.character, self.clips, around)

    @cached_property
    def fall_bodies(self) -> Array:
        """(joints,) whether the body's contact with the ground is a fall, whichever the clip."""
        falls = np.array([joint.body.falls_on_contact for joint in self.character.joints])
        if self.episode.fall_contact_bodies:
            falls = np.isin(np.arange(len(falls)), self.episode.fall_contact_bodies)
        return falls & self.episode.enable_char_contact_fall

    @cached_property
    def fall_bodies_by_clip(self) -> Array:
        """(clips, joints)"""
        bodies = np.arange(len(self.character.joints))
        return np.array([
            self.fall_bodies if clip.fall_bodies is None else np.isin(bodies, clip.fall_bodies)
            for clip in self.clips
        ])  # fmt: skip

    def on_engine(self, engine: EngineName) -> Scene:
        return replace(self, physics=self.physics.model_copy(update={"engine": engine}))

    def with_only(self, clip: Clip) -> Scene:
        return replace(self, clips=(replace(clip, weight=1.0),))

    def with_task(self, **keys: Any) -> Scene:
        """With those of `keys` that its task has."""
        own = {key: value for key, value in keys.items() if key in type(self.task).model_fields}
        return replace(self, task=self.task.model_copy(update=own))

    def to_dict(self) -> dict[str, Any]:
        """Plain types and arrays."""
        groups = "physics", "episode", "task"
        content = {name: getattr(self, name).model_dump(mode="json") for name in groups}
        clips = [{k: v for k, v in asdict(clip).items() if v is not None} for clip in self.clips]
        return content | {"character": self.given_character.model_dump(mode="json"), "clips": clips}


@lru_cache(maxsize=8)  # so that a scene's copies share one character, and its tables
def _with_foot_damping(character: Character, seconds: float) -> Character:
    """A foot weighs so little that a leg's usual damping slows it past balancing with."""
    joints = list(character.joints)
    for foot in roles(character).feet:
        joint = joints[foot]
        joints[foot] = joint.model_copy(update={"kd": min(joint.kd, joint.kp * seconds)})
    return Character(joints=tuple(joints))
