"""The task of tracking a clip."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from pydantic import Field

from env.character.kinematics import Kinematics
from env.engines.base import Variation
from env.mdp import rewards as reward
from env.mdp.randomization import Randomization
from env.mdp.shoves import Shoves, knocks
from env.motion.augmentation import augmented
from env.scene import Mode, Scene
from env.spec import Array, Fixed
from env.tasks.base import StepOutcome, choose
from env.tasks.clip_task import ClipTask
from env.tasks.sequencer import Sequencer, skill_graph
from env.tasks.training_aids import AidSettings, TrainingAids

_KNOCKED_SHARE = 0.15  # of training's episodes, where there is a get-up
_VARIATION, _LIBRARY_VARIATION = 0.3, 0.6  # of a robot's: while it hardens, and on a library


class ImitateSettings(AidSettings):
    enable_root_rot_fail: Fixed[bool] = False
    """A root more than 90 degrees from the reference's counts as a fall."""
    hold_end_frame: float = Field(0.0, ge=0)
    """Seconds for which training and playback hold the last pose of a clip that does not loop.
    The default is 2 if that pose can be held."""
    change_seconds: float | None = Field(None, gt=0)
    """Mean seconds until training asks for another of a dataset's clips. Unset: it learns no
    changes, and no getting up after a fall. On 2 to 12 clips the default is 2."""
    extra_rewards: tuple[str, ...] = ()
    """Training only: names of reward terms that you registered."""


@lru_cache(maxsize=1)
def _augmented(scene: Scene) -> tuple[Scene, int]:
    """With so many copies of each clip."""
    sets = augmented(scene.character, scene.clips)
    return replace(scene, clips=sum(sets, ())), len(sets)


class Imitate(ClipTask):
    """Starts on the reference at a random time, and rewards staying on it."""

    Settings = ImitateSettings
    settings: ImitateSettings

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        is_training, graph, copies = mode == "train", None, 1
        assert isinstance(scene.task, ImitateSettings)
        if scene.task.change_seconds and mode != "test":
            graph = skill_graph(scene, is_training)
        elif scene.task.library and is_training:
            scene, copies = _augmented(scene)
        super().__init__(graph.scene if graph else scene, num_envs, mode)
        settings = self.settings
        self.sequencer = Sequencer(graph, self.reference) if graph else None
        self.aids = TrainingAids(settings, self.reference, copies) if is_training else None
        self.hold_seconds = settings.hold_end_frame if mode != "test" else 0.0
        if graph:  # there is always something to do next
            self.hold_seconds = np.inf
        self._reward = reward.ImitationReward(scene.character)
        self._extra_terms = {
            name: choose(reward.EXTRA_TERMS, name, "extra_rewards")
            for name in (settings.extra_rewards if is_training else ())
        }
        self._weights = reward.WEIGHTS | {name: term[0] for name, term in self._extra_terms.items()}
        self._varied: Randomization | None = None
        can_vary = scene.physics.engine == "simd" and not scene.character.robot  # it has its own
        if settings.library and is_training and can_vary:
            self._vary(_LIBRARY_VARIATION)
        self._rng = np.random.default_rng(0)  # until `start` is given the environment's
        size = self.observe(self.reference.state, self.reference.everyone).shape[1]
        if size != self.spec.observation_size:  # a subclass observes more
            self.spec = replace(self.spec, observation_size=size, exogenous=())

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        sequencer, self._rng = self.sequencer, rng
        if sequencer and self.aids is None:
            first = np.full(len(ids), sequencer.acts[0].clip if sequencer.acts else 0)
            pose, velocity = self._start_at(ids, first, np.full(len(ids), time or 0.0), rng)
        elif self.aids is None or time is not None:
            pose, velocity = super().start(ids, rng, time)
        else:
            pose, velocity = self._start_at(ids, *self.aids.draw_starts(ids, rng), rng)
        if self.aids:
            self.aids.restart(ids, pose, velocity, rng)
        if sequencer:
            sequencer.restart(ids)
            if self.aids and sequencer.gets_up and time is None:
                knocked = np.flatnonzero(rng.random(len(ids)) < _KNOCKED_SHARE)
                velocity[knocked, :6] += knocks(len(knocked), rng)
                sequencer.knock_down(ids[knocked], pose[knocked])
        return pose, velocity

    def harden(self) -> None:
        """From the next episodes on, training is pushed, and its physics varies."""
        assert self.aids
        self.aids.shoves = Shoves(self.reference, self.settings.sturdiness)
        self._vary(_VARIATION * self.settings.sturdiness)

    def _vary(self, strength: float) -> None:
        character, physics = self.scene.character, self.scene.physics
        self._varied = Randomization(
            character, physics.friction, self.num_envs, self.reference.step_seconds
        )
        self._varied.strength = strength

    def variation(self, ids: Array, rng: np.random.Generator) -> Variation | None:
        return self._varied.draw(ids, rng) if self._varied else None

    def with_reflexes(self, actions: Array, state: Kinematics) -> Array:
        actions = super().with_reflexes(actions, state)
        if self.sequencer and self.mode == "play":
            return self.sequencer.steadied(actions, state)
        return actions

    def moments(self) -> Array:
        return np.column_stack([self.reference.clip_ids, self.reference.times])

    def anneal(self, progress: float) -> None:
        if self.aids:
            self.aids.anneal(progress)

    def root_wrenches(self, state: Kinematics) -> Array | None:
        wrenches = self.aids.root_wrenches(state, self._rng) if self.aids else None
        if self._varied and wrenches is None:  # a library, which has no pushes of its own
            wrenches = np.zeros((self.num_envs, 6))
            self._varied.shove(wrenches, self._rng)
        return wrenches

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        wanted = self._advance_reference(state)
        terms = self._reward(state, wanted)
        terms |= {name: term(state, wanted) for name, (_, term) in self._extra_terms.items()}
        weights = np.array([self._weights[name] for name in terms])
        rewards = weights @ np.array(list(terms.values())) / weights.sum()
        errors = reward.Errors.between(state, wanted)
        failed = fallen | (self.settings.enable_root_rot_fail & (errors.angle > np.pi / 2))
        metrics = {f"reward_{name}": values for name, values in terms.items()}
        metrics["joint_error_cm"] = 100 * errors.joints
        if self.aids:
            rewards = self.aids.shaped(rewards, state, errors)
            is_down = self.sequencer.is_down if self.sequencer else False
            failed = self.aids.terminate(failed, errors, is_down)
        if self.sequencer:
            if self.aids:
                self._ask_at_random(self.sequencer)
            self.sequencer.advance(state, errors, failed & (self.aids is None))
        return StepOutcome(rewards, failed, metrics)

    def _ask_at_random(self, sequencer: Sequencer) -> None:
        graph, rng = sequencer.graph, self._rng
        is_due = rng.random(self.num_envs) < self.reference.step_seconds / (
            self.settings.change_seconds or np.inf
        )
        ids = np.flatnonzero((is_due & ~sequencer.is_down) | graph.is_get_up[sequencer.wanted])
        if ids.size and (skills := np.flatnonzero(~graph.is_get_up[: graph.count])).size:
            sequencer.ask(ids, rng.choice(skills, len(ids)))
