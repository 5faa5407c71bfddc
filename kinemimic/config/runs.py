"""A training run's setup, from the user's keys and the run or policy that it carries on."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from env import engines
from env.motion import same_clips
from env.scene import Scene
from env.settings import FALL_KEYS, EngineName, TaskSettings
from env.spec import InputError, log
from env.tasks import make_task
from env.tasks.base import choose
from kinemimic.config import keys, policies, recipe, scenes
from kinemimic.config.agent_file import is_deepmimics, load_agent
from kinemimic.config.resources import PRESETS
from kinemimic.config.settings import (
    BUDGET_KEYS,
    AgentFileSettings,
    FileSettings,
    PlanningSettings,
    SeedSettings,
)
from kinemimic.config.values import Config
from kinemimic.logs.writer import require_tensorboard
from kinemimic.policy.policy import Policy, find_misfits
from kinemimic.policy.stored_scene import restore_scene
from kinemimic.training import launch
from kinemimic.training.run import TrainingResult, run_training
from kinemimic.training.settings import TrainSettings
from kinemimic.training.setup import Setup
from kinemimic.training.teacher import load_teacher
from learning.algorithms import ALGORITHMS
from learning.models import storage
from learning.models.deepmimic import initialize_as_deepmimic
from learning.networks.model import Model
from learning.settings import AgentSettings, RunSettings

_ONE_LAUNCH_ONLY = ("resume", "overwrite", "dry_run", "output_path")
_DEEPMIMIC_SAMPLES = 100_000_000  # its paper's skills took from 41 to 191 million, most under 90


def train(config: Config) -> TrainingResult:
    with launch.agreeing_on_input():
        settings, is_dry = config.build(RunSettings), config.build(TrainSettings).dry_run
    return run_training(settings, is_dry, partial(make_setup, config), config.started)


def make_setup(
    config: Config, drawn_seed: int = 0, checkpoint: Mapping[str, Any] | None = None
) -> Setup:
    """`drawn_seed` serves where the user has given none."""
    stored, start, known = _stored_keys(checkpoint), None, None
    if checkpoint:  # a run stays on its engine, and with the falls that its typed clip was given
        engines.require(stored["engine"])
        if "motion_file" in config and "motion_file" not in config.from_file:
            config = config.deferring(FALL_KEYS)
        known = restore_scene(Path("the checkpoint"), storage.swap_arrays(checkpoint["scene"]))
    elif "model_files" in config:
        start = policies.fit_policy(config)
        known = start.scene
    dropped = _ONE_LAUNCH_ONLY + (BUDGET_KEYS if any(key in config for key in BUDGET_KEYS) else ())
    defaults = {key: value for key, value in stored.items() if key not in dropped}
    in_agent_file: dict[str, Any] = {}
    if not checkpoint or _gives_another_agent(config, stored):
        in_agent_file = load_agent(config, known)
        defaults |= in_agent_file
        _advise_on_agent(config, in_agent_file, defaults)

    scene = scenes.on_an_installed_engine(scenes.build_scene(config, known, defaults), config)
    name = config.build(AgentSettings, defaults).algorithm
    is_new = known is None or (start and recipe.is_general(known))
    if is_new and scene.task.name in recipe.TASKS and not is_deepmimics(in_agent_file):
        scene, for_these_clips = recipe.applied(scene, config, name)
        defaults |= for_these_clips
    if known is None and scene.physics.is_uneven:
        scene = recipe.with_defaults(scene, config, {"observe_ground": True})
    engines.check(scene.character, scene.physics)
    options = config.build(TrainSettings, defaults)
    pretrain_engine = _pretrain_engine(options, scene)
    if (pretrain_engine or scene.physics.engine) == "simd":
        defaults = {"test_episodes": 8} | defaults  # probes do the steering
    else:
        defaults["pretrain_share"] = defaults.get("pretrain_share") or 0.9
    spec = make_task(scene, 1, "train").spec
    scenes.check_trainable(scene)
    run = config.build(RunSettings, defaults)
    if options.tensorboard:
        require_tensorboard()
    seed = config.build(SeedSettings, defaults).rand_seed
    seed = drawn_seed if seed is None else seed

    algorithm = choose(ALGORITHMS, name, "algorithm")
    agent = config.build(algorithm.Settings, defaults)
    if start:  # its networks keep their shapes, whatever is given
        agent = Config(_trainable(start, scene).architecture.as_keys()).build(
            type(agent), dict(agent)
        )
    algorithm.check(spec, agent)
    model = Model.untrained(spec, agent, seed, **algorithm.networks(spec, agent))
    if start and start.model:
        model.inherit(start.model)
        if is_new and not getattr(scene.task, "library", False):
            model.noise_shape.data.zero_()  # a library leaves the hips and knees too little
    elif options.weight_init == "xavier":
        initialize_as_deepmimic(model, agent.critic_loss_scale, seed)
    planning = config.build(PlanningSettings, defaults)
    if planning.planning and not model.architecture.has_dynamics:
        raise InputError(
            "--planning needs a learned model: --agent_files data/agents/world_model.yaml"
        )
    teacher = None
    if options.teacher_file:
        path = config.find("teacher_file", options.teacher_file)
        teacher = load_teacher(path, scene)
        if known is None:  # its actions suit its own feet
            feet = {"foot_damping": teacher.scene.physics.foot_damping}
            scene = recipe.with_defaults(scene, config, feet)
        options = options.model_copy(update={"teacher_file": str(path.resolve())})  # for a resume
    keys.announce_unread(config, scene.task)
    keys.announce_unread(
        {*config.values, *(in_agent_file if "agent_files" in config else ())}, agent
    )

    files = config.build(FileSettings, defaults), config.build(AgentFileSettings, defaults)
    groups = *files, planning, options, run, agent, scene.physics, scene.episode, scene.task
    record: dict[str, Any] = {"rand_seed": seed}
    for group in groups:
        record |= group.model_dump(mode="json")
    for key, field in keys.fields_of([AgentSettings, TaskSettings]).items():  # those unread too
        value = config.values.get(
            key, defaults.get(key, field.get_default(call_default_factory=True))
        )
        record.setdefault(key, to_jsonable_python(value, fallback=str))
    if checkpoint and known:
        fields = [each for group in groups for each in type(group).model_fields.items()]
        fixed = {key: record[key] for key, field in fields if "fixed" in field.metadata}
        _refuse_changes(fixed, scene, stored, known)
    return Setup(
        scene,
        spec,
        model,
        bool(start),
        pretrain_engine,
        agent,
        run,
        options,
        seed,
        record,
        teacher,
        planning.planning,
    )


def _stored_keys(checkpoint: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a checkpoint says of its run; the same keys need not be given again."""
    stored = dict(checkpoint["config"]) if checkpoint else {}
    if checkpoint and checkpoint["version"] == 1:  # spell out what its unset keys meant
        if stored.get("pretrain_engine") == "auto":
            stored["pretrain_engine"] = "mujoco" if engines.is_installed("mujoco") else "none"
        if not any(stored.get(key) for key in BUDGET_KEYS):
            stored["max_minutes"] = 10.0
        widest = max((*stored["actor_layers"], *stored["critic_layers"], 0))
        if stored.get("precision", "auto") == "auto" and widest < 256:
            stored["precision"] = "float32"
    return stored


def _gives_another_agent(config: Config, stored: Mapping[str, Any]) -> bool:
    """A shipped agent file may have changed with an upgrade, and the run must not."""
    if "agent_files" not in config:
        return False
    is_shipped = config.find("agent_files").resolve().is_relative_to(PRESETS / "data/agents")
    return not (is_shipped and config.values["agent_files"] == stored["agent_files"])


def _advise_on_agent(
    config: Config, in_agent_file: dict[str, Any], defaults: dict[str, Any]
) -> None:
    """DeepMimic's agent also gets a budget that fits it in `defaults`, if the run has none."""
    if is_deepmimics(in_agent_file):
        log.info(
            "This is DeepMimic's agent, which needs tens of millions of samples. For Kinemimic's "
            "faster agent, physics rate and time limits, add --fast true"
        )
        if not any(key in config or defaults.get(key) for key in BUDGET_KEYS):
            defaults["max_samples"] = _DEEPMIMIC_SAMPLES
            log.info("No budget is given, so it is --max_samples %d", _DEEPMIMIC_SAMPLES)
    elif "anneal_samples" in config and "anneal_samples" in config.from_file:
        log.info(
            "The arg file's substeps and time limits, if DeepMimic's, slow this agent down; "
            "--fast true sets them aside"
        )


def _trainable(start: Policy, scene: Scene) -> Model:
    if start.model is None:
        raise InputError(f"{start.path} cannot be trained further; give the .pt policy")
    if misfits := find_misfits(start, scene):
        raise InputError(f"{start.path} does not fit --agent_files: {'; '.join(misfits)}")
    return start.model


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
    fixed: dict[str, Any], scene: Scene, before: dict[str, Any], was: Scene
) -> None:
    changes = [
        f"--{key} was {before[key]} and is now {value}"
        for key, value in fixed.items()
        if key in before and before[key] != value
    ]
    if scene.character != was.character:
        changes.insert(0, "--character_files or --char_ctrl_files gives another character")
    if not same_clips(scene.clips, was.clips):
        changes.insert(0, "--motion_file gives another motion")
    if changes:
        raise InputError(
            f"the run cannot be resumed: {'; '.join(changes)}. Undo that, or start a new run "
            "from its policy with --model_files and another --output_path"
        )
