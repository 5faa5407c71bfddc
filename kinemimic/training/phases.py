"""The phases that a run's preset lists: which of them suit it, and the scene of each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from env.scene import Scene
from env.spec import Settings
from learning.phases import When


class PhaseSettings(Settings):
    """An entry of data/phases.yaml."""

    when: When
    column: str = ""
    notice: str = ""
    label: str = ""
    needs: tuple[str, ...] = ()  # keys without which, or at 0, it is left out
    strength: str | None = None  # likewise, and a factor on its samples and on what it adds
    samples: float | None = Field(None, gt=0)  # a share of --search_samples; else the algorithm's
    exploration: float = Field(1.0, ge=0, le=1)
    # Its scene is the run's, with these changes to the keys of the episodes and the task.
    keys: dict[str, Any] = Field(default_factory=dict)
    scale: dict[str, float] = Field(default_factory=dict)
    at_least: dict[str, float] = Field(default_factory=dict)
    at_most: dict[str, float] = Field(default_factory=dict)
    adds: dict[str, dict[str, float | None]] = Field(default_factory=dict)  # terms, by their list

    def factor(self, values: Mapping[str, Any]) -> float:
        """Given the keys that the run reads. It is 0 for a phase that does not suit them."""
        strength = values.get(self.strength, 0.0) if self.strength else 1.0
        return float(strength * all(values.get(key) for key in self.needs))

    def scene(self, scene: Scene) -> Scene:
        own = dict(scene.episode) | dict(scene.task)
        keys = self.keys | {key: own[key] and own[key] * x for key, x in self.scale.items()}
        keys |= {key: max(own[key], least) for key, least in self.at_least.items()}
        keys |= {key: min(own[key], most) for key, most in self.at_most.items()}
        for key, terms in self.adds.items():
            had = {entry.partition("=")[0] for entry in own[key]}
            more = [n if x is None else f"{n}={x * self.factor(own)}" for n, x in terms.items()]
            keys[key] = (*own[key], *(each for each in more if each.partition("=")[0] not in had))
        limits = {key: x for key, x in keys.items() if key in dict(scene.episode)}
        return replace(scene, episode=scene.episode.model_copy(update=limits)).with_task(**keys)
