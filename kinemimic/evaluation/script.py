"""What a user has a policy go through: an order of skills, pushes and thrown boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

from env.environment import CharacterEnv
from env.scene import Scene
from env.tasks.sequencer import ScriptStep, Sequencer
from env.tasks.tracking import Tracking
from kinemimic.evaluation.pushes import TimedPush

_SPARE_SECONDS = 12.0  # for each act: its transition, and a fall and a get-up


@dataclass(frozen=True)
class Script:
    acts: Sequence[ScriptStep] = ()
    pushes: Sequence[TimedPush] = ()

    def open(self, scene: Scene, num_envs: int, seed: int) -> CharacterEnv:
        """An environment to play in, which follows the acts from each reset."""
        if self.acts and not getattr(scene.task, "change_seconds", None):
            scene = scene.with_task(change_seconds=1.0)  # in playback, any value turns changes on
        env = CharacterEnv(scene, num_envs, "play", seed)
        if sequencer := sequencer_of(env):
            sequencer.acts = self.acts
        return env

    def most_seconds(self, scene: Scene) -> float:
        """After which a sequence that is still unfinished is given up; 0 if there is none."""
        cycles = [scene.clips[act.clip].seconds for act in self.acts]
        asked = sum(act.seconds or 0.0 for act in self.acts)
        return asked + sum(2 * cycle + _SPARE_SECONDS for cycle in cycles)


def sequencer_of(env: CharacterEnv) -> Sequencer | None:
    return env.task.sequencer if isinstance(env.task, Tracking) else None
