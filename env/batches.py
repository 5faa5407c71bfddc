"""Training on many bodies: several batches as one, since a batch has only one body."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from env.environment import CharacterEnv
from env.mdp.terms import EVENTS, listed
from env.motion.augmentation import augmented, moved_onto
from env.scene import Scene
from env.spec import Array, Perceptron, Step, Totals, Trajectory, VecEnv

_MOST_BODIES, _LEAST_ENVS = 16, 16  # the engine steps so many of one body at once
_OWN_SHARE = 0.25  # of the parts, which keep the scene's own body
_STEP_ARRAYS = "observations", "rewards", "done", "steps_left"


def training_env(scene: Scene, num_envs: int) -> VecEnv:
    """Under the event `body_shapes`, each part of it has a body of its own."""
    scenes = _on_other_bodies(scene, min(num_envs // _LEAST_ENVS, _MOST_BODIES))
    counts = map(len, np.array_split(range(num_envs), len(scenes)))
    parts = [CharacterEnv(*each) for each in zip(scenes, counts, strict=True)]
    return ConcatenatedEnv(parts) if len(parts) > 1 else parts[0]


def _on_other_bodies(scene: Scene, count: int) -> list[Scene]:
    """A library's clips and their variants are dealt out among so many, since memory would not
    hold them all for each. Only the humanoid's build can be reshaped."""
    events = listed(dict(scene.task).get("events", ()), EVENTS, "events")
    if count < 2 or "body_shapes" not in [name for name, *_ in events]:
        return [scene]
    from env.retarget.humanoid import Humanoid, misfit  # too slow to import for every run
    from env.retarget.proportions import varied_body

    if misfit(own := scene.given_character):
        return [scene]
    rng, kept = np.random.default_rng(0), round(_OWN_SHARE * count)
    clips = tuple(
        replace(clip, fall_bodies=tuple(np.flatnonzero(falls).tolist()))
        for clip, falls in zip(scene.clips, scene.fall_bodies_by_clip, strict=True)
    )
    scenes = [replace(scene, clips=clips)] * count
    if scene.is_library:
        clips = sum(augmented(scene.character, clips), ())
        hands = np.array_split(rng.permutation(max(len(clips), count)) % len(clips), count)
        scenes = [replace(scene, clips=tuple(clips[i] for i in hand)) for hand in hands]
    for index, share in enumerate(np.linspace(0, 1, count - kept), kept):
        body = varied_body(Humanoid(own), share, rng)
        moved = tuple(moved_onto(own, clip, body) for clip in scenes[index].clips)
        scenes[index] = replace(scene, given_character=body, clips=moved)
    return [each.with_task(library=False) for each in scenes]


class ConcatenatedEnv(VecEnv):
    def __init__(self, parts: Sequence[CharacterEnv]) -> None:
        self.parts, self.spec = parts, parts[0].spec
        self._starts = np.cumsum([0, *(part.num_envs for part in parts)])
        self.num_envs, self.can_roll_out = int(self._starts[-1]), parts[0].can_roll_out

    @property
    def rng(self) -> np.random.Generator:
        return self.parts[0].rng

    @rng.setter
    def rng(self, rng: np.random.Generator) -> None:
        for part in self.parts:
            part.rng = rng

    def reset(self, ids: Array | None = None) -> Array:
        return np.vstack([part.reset(own) for part, own in self._owners(ids)])

    def observe_groups(self, ids: Array) -> dict[str, Array]:
        return _joined([part.observe_groups(own) for part, own in self._owners(ids)])

    def step(self, actions: Array) -> Step:
        steps = [part.step(own) for part, own in self._shares(actions)]
        arrays = _joined([{key: vars(step)[key] for key in _STEP_ARRAYS} for step in steps])
        return replace(
            steps[0],
            **arrays,
            metrics=_joined([step.metrics for step in steps]),
            groups=_joined([step.groups for step in steps]),
            engine_seconds=sum(step.engine_seconds for step in steps),
        )

    def roll_out(self, policy: Perceptron, trajectory: Trajectory) -> Totals:
        metrics, seconds = Counter[str](), Counter[str]()
        for part, rows, done in self._shares(trajectory.rows, trajectory.done):
            totals = part.roll_out(policy, trajectory._replace(rows=rows, done=done))
            metrics.update(totals.metrics)
            seconds.update(totals.seconds)
        return Totals(dict(metrics), dict(seconds))

    def anneal(self, samples: int, progress: float = 1.0) -> None:
        for part in self.parts:
            part.anneal(samples, progress)

    def close(self) -> None:
        for part in self.parts:
            part.close()

    def _shares(self, *arrays: Array) -> Iterator[tuple[Any, ...]]:
        return zip(self.parts, *(np.split(x, self._starts[1:-1]) for x in arrays), strict=True)

    def _owners(self, ids: Array | None) -> list[tuple[CharacterEnv, Array]]:
        """Of `ids`, which must ascend."""
        ids = np.arange(self.num_envs) if ids is None else ids
        shares = np.split(ids, np.searchsorted(ids, self._starts[1:-1]))
        owners = zip(self.parts, shares, self._starts, strict=False)
        return [(part, own - start) for part, own, start in owners if len(own)]


def _joined(tables: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
