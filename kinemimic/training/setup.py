"""Everything that a training run will use, loaded and checked before it starts."""

from dataclasses import dataclass
from typing import Any

from env.environment import CharacterEnv
from env.scene import Scene
from env.settings import EngineName
from env.spec import EnvSpec
from env.tasks import Imitate
from kinemimic.policy.policy import Policy
from kinemimic.training import drill, hardening
from kinemimic.training.settings import TrainSettings
from kinemimic.training.teacher import TaughtEnv
from learning.actor import Purpose
from learning.job import Job
from learning.networks.model import Model
from learning.schedule import Engines
from learning.settings import AgentSettings, RunSettings

_PROBE_SECONDS = 5.0  # many short episodes fill the lanes, and try many starts
# Roughly, the training samples on one engine that take as long as a test's step on another.
_TEST_COSTS = {
    ("simd", "pybullet"): 40.0,
    ("simd", "mujoco"): 12.0,
    ("simd", "simd"): 6.0,
    ("mujoco", "pybullet"): 3.0,
}


@dataclass(frozen=True)
class Setup:
    scene: Scene
    spec: EnvSpec
    model: Model
    is_warm_start: bool
    pretrain_engine: EngineName | None
    agent: AgentSettings
    run: RunSettings
    options: TrainSettings
    seed: int
    config: dict[str, Any]  # every resolved setting
    sources: dict[str, str]  # by SHA-256, the path of each file that it is made from, if known
    must_harden: bool = False  # even in a short budget
    teacher: Policy | None = None
    plans: bool = False

    def make_env(self, purpose: Purpose, num_envs: int) -> CharacterEnv:
        scene = self.scene
        if purpose in ("pretrain", "drill", "harden", "teach", "probe") and self.pretrain_engine:
            scene = scene.on_engine(self.pretrain_engine)
        if purpose == "drill":
            scene = drill.of(scene)
        if purpose == "harden":
            return hardening.make_env(scene, num_envs)
        if purpose == "teach" and self.teacher:
            return TaughtEnv(scene, num_envs, self.teacher)
        env = CharacterEnv(scene, num_envs, "test" if purpose in ("test", "probe") else "train")
        if purpose == "probe":
            env.test_seconds = _PROBE_SECONDS
            # Else a short skill would stop before its last pose holds. A take is not kept waiting.
            if isinstance(env.task, Imitate) and scene.motions.seconds.max() < _PROBE_SECONDS:
                env.task.hold_seconds = env.task.settings.hold_end_frame
        return env

    @property
    def engines(self) -> Engines:
        judge = self.scene.physics.engine
        first = self.pretrain_engine or judge
        test_cost = _TEST_COSTS.get((first, judge), 1.0)
        has_drill, span = (
            drill.suits(self.scene),
            hardening.samples(self.scene, self.agent.hardening_share * self.run.search_samples),
        )
        return Engines(
            first != judge, first == "simd", test_cost, has_drill, span, self.must_harden
        )

    def job(self) -> Job:
        return Job(
            self.make_env,
            self.spec,
            self.model,
            self.agent.model_copy(update={"pretrain_iterations": self.options.teacher_iterations})
            if self.teacher
            else self.agent,
            self.run,
            self.seed,
            self.engines,
            keeps_offset_scale=self.is_warm_start,
            has_teacher=self.teacher is not None,
            plans=self.plans,
        )
