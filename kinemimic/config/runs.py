"""Everything that a training run will use, loaded and checked before it starts."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from env import engines
from env.character_env import CharacterEnv, make_task
from env.scene import Scene
from env.settings import EngineName, PhysicsSettings
from env.spec import EnvSpec, InputError
from env.tasks.base import choose
from kinemimic.config import falls, policies, scenes
from kinemimic.config.agent_file import load_agent_to_train
from kinemimic.config.resources import PRESETS
from kinemimic.config.settings import FileSettings, SeedSettings, TrainSettings
from kinemimic.config.words import Arguments
from kinemimic.logs.writer import require_tensorboard
from kinemimic.training import drill
from kinemimic.training.teacher import TaughtEnv, load_teacher
from learning.actor import Purpose
from learning.algorithms import ALGORITHMS
from learning.job import Job
from learning.models import storage
from learning.models.deepmimic import initialize_as_deepmimic
from learning.networks.model import Model
from learning.schedule import Engines
from learning.settings import AgentSettings, RunSettings

log = logging.getLogger("kinemimic")

_PROBE_SECONDS = 5.0  # many short episodes fill the lanes, and try many starts
# Roughly, the training samples on one engine that take as long as a test's step on another.
_TEST_COSTS = {
    ("simd", "pybullet"): 40.0,
    ("simd", "mujoco"): 12.0,
    ("simd", "simd"): 6.0,
    ("mujoco", "pybullet"): 3.0,
}
_BUDGETS = ("max_samples", "max_minutes")
_ONE_LAUNCH_ONLY = ("resume", "overwrite", "dry_run", "output_path")
# With any of these changed, the stored weights, optimizers or best score would mean another thing.
_FIXED_FOR_A_RUN = (
    *PhysicsSettings.model_fields,
    *("scene", "observation_layout", "action_layout", "sync_char_root_pos", "sync_char_root_rot"),
    *("fall_contact_bodies", "enable_char_contact_fall", "enable_root_rot_fail"),
    *("algorithm", "optimizer", "actor_layers", "critic_layers", "activation", "discount"),
    *("recurrent_size", "critic_count", "value_bins", "gated", "discriminator_layers"),
    *("reward_mode", "enable_amp_obs_local_root"),
)


@dataclass(frozen=True)
class StoredRun:
    """What a checkpoint says of its run; the same keys need not be given again."""

    config: dict[str, Any]
    scene: dict[str, Any]

    @classmethod
    def of(cls, checkpoint: Mapping[str, Any]) -> StoredRun:
        config = dict(checkpoint["config"])
        if checkpoint["version"] == 1:  # spell out what its unset keys meant
            if config.get("pretrain_engine") == "auto":
                config["pretrain_engine"] = "mujoco" if engines.is_installed("mujoco") else "none"
            if not any(config.get(key) for key in _BUDGETS):
                config["max_minutes"] = 10.0
            widest = max((*config["actor_layers"], *config["critic_layers"], 0))
            if config.get("precision", "auto") == "auto" and widest < 256:
                config["precision"] = "float32"
        return cls(config, storage.swap_arrays(checkpoint["scene"]))


@dataclass(frozen=True)
class Plan:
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
    teacher: policies.Policy | None = None

    def make_env(self, purpose: Purpose, num_envs: int) -> CharacterEnv:
        scene = self.scene
        if purpose in ("pretrain", "drill", "teach", "probe") and self.pretrain_engine:
            scene = scene.on_engine(self.pretrain_engine)
        if purpose == "drill":
            scene = drill.of(scene)
        if purpose == "teach" and self.teacher:
            return TaughtEnv(scene, num_envs, self.teacher)
        env = CharacterEnv(scene, num_envs, "test" if purpose in ("test", "probe") else "train")
        if purpose == "probe":
            env.test_seconds = _PROBE_SECONDS
        return env

    @property
    def engines(self) -> Engines:
        judge = self.scene.physics.engine
        first = self.pretrain_engine or judge
        test_cost = _TEST_COSTS.get((first, judge), 1.0)
        return Engines(first != judge, first == "simd", test_cost, drill.suits(self.scene))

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
        )


def make_plan(arguments: Arguments, drawn_seed: int, stored: StoredRun | None) -> Plan:
    """`drawn_seed` serves where the user has given none."""
    arguments = _with_one_source_of_budget(arguments)
    defaults = _stored_defaults(arguments, stored)
    if stored:  # a run stays on its engine, and with the falls that its typed clip was given
        engines.require(stored.config["engine"])
        if arguments.on_command_line("motion_file"):
            arguments = arguments.without_from_file(falls.KEYS)
    start = None
    if "model_files" in arguments and not stored and arguments.build(FileSettings).model_files:
        start = policies.load_policy(arguments)
    known = Scene.from_dict(stored.scene) if stored else start.scene if start else None
    if not stored or _gives_another_agent(arguments, stored):
        defaults |= load_agent_to_train(arguments, known, defaults)

    scene = scenes.on_an_installed_engine(scenes.build_scene(arguments, known, defaults), arguments)
    engines.check(scene.character, scene.physics)
    options = arguments.build(TrainSettings, defaults)
    pretrain_engine = _pretrain_engine(options, scene)
    if (pretrain_engine or scene.physics.engine) == "simd":
        defaults = {"test_episodes": 8} | defaults  # probes do the steering
    else:
        defaults["pretrain_share"] = defaults.get("pretrain_share") or 0.9
    spec = make_task(scene, 1, "train").spec
    scenes.check_trainable(scene)

    agent = arguments.build(AgentSettings, defaults)
    choose(ALGORITHMS, agent.algorithm, "algorithm").check(spec, agent)
    if agent.discriminator_layers and not spec.style:
        raise InputError(f"--discriminator_layers has no use in the scene {scene.task.scene}")
    run = arguments.build(RunSettings, defaults)
    if options.tensorboard:
        require_tensorboard()
    seed = arguments.build(SeedSettings, defaults).rand_seed
    seed = drawn_seed if seed is None else seed
    model = _warm_model(start, scene, agent, seed) if start else Model.untrained(spec, agent, seed)
    if options.weight_init == "xavier" and not start:
        initialize_as_deepmimic(model, agent.critic_loss_scale, seed)
    shape = model.architecture.model_dump(include=set(AgentSettings.model_fields))
    agent = arguments.without(shape).build(AgentSettings, defaults | shape)
    teacher = None
    if options.teacher_file:
        path = arguments.find("teacher_file", options.teacher_file)
        teacher = load_teacher(path, scene)
        options = options.model_copy(update={"teacher_file": str(path.resolve())})  # for a resume

    config: dict[str, Any] = {"rand_seed": seed}
    files = arguments.build(FileSettings, defaults)
    for group in (files, options, run, agent, scene.physics, scene.episode, scene.task):
        config |= group.model_dump(mode="json")
    if stored and known:
        _refuse_changes(config, scene, stored.config, known)
    return Plan(
        scene, spec, model, bool(start), pretrain_engine, agent, run, options, seed, config, teacher
    )


def _gives_another_agent(arguments: Arguments, stored: StoredRun) -> bool:
    """A shipped agent file may have changed with an upgrade, and the run must not."""
    if "agent_files" not in arguments:
        return False
    is_shipped = arguments.find("agent_files").resolve().is_relative_to(PRESETS / "data/agents")
    is_same = arguments.build(FileSettings).agent_files == stored.config["agent_files"]
    return not (is_shipped and is_same)


def _with_one_source_of_budget(arguments: Arguments) -> Arguments:
    """A budget on the command line replaces the arg file's, whichever its unit."""
    if not any(map(arguments.on_command_line, _BUDGETS)):
        return arguments
    return arguments.without([key for key in _BUDGETS if not arguments.on_command_line(key)])


def _stored_defaults(arguments: Arguments, stored: StoredRun | None) -> dict[str, Any]:
    if stored is None:
        return {}
    dropped = _ONE_LAUNCH_ONLY + (_BUDGETS if any(key in arguments for key in _BUDGETS) else ())
    return {key: value for key, value in stored.config.items() if key not in dropped}


def _warm_model(start: policies.Policy, scene: Scene, agent: AgentSettings, seed: int) -> Model:
    """The networks of `start`, and a new discriminator if the agent needs one that it lacks."""
    if start.model is None:
        raise InputError(f"{start.path} cannot be trained further; give the .pt policy")
    if misfits := policies.find_misfits(start, scene):
        raise InputError(f"{start.path} does not fit --agent_files: {'; '.join(misfits)}")
    shape = start.model.architecture.model_dump(include=set(AgentSettings.model_fields))
    if shape.pop("discriminator_layers") or not agent.discriminator_layers:
        return start.model
    model = Model.untrained(make_task(scene, 1, "train").spec, agent.model_copy(update=shape), seed)
    model.load_state_dict(start.model.state_dict(), strict=False)
    return model


def _pretrain_engine(options: TrainSettings, scene: Scene) -> EngineName | None:
    name, judge = options.pretrain_engine, scene.physics.engine
    if name == "auto":
        name = "simd"
        if reason := engines.obstacle(scene.character, scene.on_engine(name).physics):
            name = "mujoco" if engines.is_installed("mujoco") else judge
            log.warning("%s. Training starts on %s instead, which is slower", reason, name)
    if name == "none" or name == judge:
        return None
    engines.check(scene.character, scene.on_engine(name).physics)
    return name


def _refuse_changes(
    config: dict[str, Any], scene: Scene, before: dict[str, Any], was: Scene
) -> None:
    changes = [
        f"--{key} was {before[key]} and is now {config[key]}"
        for key in _FIXED_FOR_A_RUN
        if key in before and before[key] != config[key]
    ]
    if scene.character != was.character:
        changes.insert(0, "--character_files or --char_ctrl_files gives another character")
    if not scenes.same_clips(scene.clips, was.clips):
        changes.insert(0, "--motion_file gives another motion")
    if changes:
        raise InputError(
            f"the run cannot be resumed: {'; '.join(changes)}. Undo that, or start a new run "
            "from its policy with --model_files and another --output_path"
        )
