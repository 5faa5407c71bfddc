"""Everything that a training run will use, loaded and checked before it starts."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from env.batches import training_env
from env.environment import CharacterEnv
from env.scene import Scene
from env.settings import EngineName
from env.spec import EnvSpec, VecEnv
from env.tasks import Tracking
from kinemimic.policy.policy import Policy
from kinemimic.training.phases import PhaseSettings
from kinemimic.training.settings import TrainSettings
from kinemimic.training.teacher import TaughtEnv
from learning.algorithms import ALGORITHMS
from learning.job import Job
from learning.models.deepmimic import initialize_as_deepmimic
from learning.networks.model import Model
from learning.phases import Phase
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
    declared: dict[str, PhaseSettings]  # its phases, in their order
    asked_for: Collection[str] = ()  # keys whose phases run even in a short budget
    teacher: Policy | None = None
    plans: bool = False

    def make_env(self, purpose: str, num_envs: int) -> VecEnv:
        """For a phase, by its name; or for a "test", a "pretraining_test" or a "probe"."""
        scene, phase = self.scene, self.declared.get(purpose)
        if purpose != "test" and not (phase and phase.when == "lags"):
            scene = scene.on_engine(self.pretrain_engine or scene.physics.engine)
        if phase and phase.when == "untrained" and self.teacher:
            return TaughtEnv(phase.scene(scene), num_envs, self.teacher)
        if phase:
            return training_env(phase.scene(scene), num_envs)
        env = CharacterEnv(scene, num_envs, "test")
        if purpose == "probe":
            env.test_seconds = _PROBE_SECONDS
            # Else a short skill would stop before its last pose holds. A take is not kept waiting.
            if isinstance(env.task, Tracking) and scene.motions.seconds.max() < _PROBE_SECONDS:
                env.task.hold_seconds = env.task.settings.hold_end_frame
        return env

    @property
    def phases(self) -> list[Phase]:
        """As the trainer needs to know them. One that does not suit the run never begins."""
        judge, phases = self.scene.physics.engine, []
        values = dict(self.scene.task) | {"teacher_file": self.teacher}
        for name, each in self.declared.items():
            is_last, factor = each.when == "lags", each.factor(values)
            engine = judge if is_last else self.pretrain_engine or judge
            share = each.samples or self.agent.hardening_share
            phases.append(Phase(
                name,
                each.when if factor and (self.pretrain_engine or not is_last) else "never",
                round(factor * share * self.run.search_samples) * (not is_last),
                each.exploration,
                is_required=each.strength in self.asked_for,
                is_vectorized=engine == "simd",
                is_pretraining=engine != judge,
                test_cost=1.0 if is_last else _TEST_COSTS.get((engine, judge), 1.0),
                column=each.column,
                notice=each.notice,
                label=each.label,
            ))  # fmt: skip
        return phases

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
            self.phases,
            keeps_offset_scale=self.is_warm_start,
            plans=self.plans,
        )


def first_model(
    scene: Scene,
    spec: EnvSpec,
    agent: AgentSettings,
    options: TrainSettings,
    seed: int,
    start: Policy | None,
) -> Model:
    algorithm = ALGORITHMS[agent.algorithm]
    algorithm.check(spec, agent)
    model = Model.untrained(spec, agent, seed, **algorithm.networks(spec, agent))
    if start and start.weights:
        model.inherit(start.model)
        if start.scene.is_library and not scene.is_library:
            model.noise_shape.data.zero_()  # a library leaves the hips and knees too little
    elif options.weight_init == "xavier":
        initialize_as_deepmimic(model, agent.critic_loss_scale, seed)
    return model
