"""A training run's setup, from the user's keys and the run or policy that it carries on."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from env import engines
from env.formats import ownership
from env.scene import Scene
from env.settings import EngineName, TaskSettings
from env.spec import InputError, choose, log
from env.tasks import make_task
from kinemimic.config import keys, layers, policies, presets, resuming, scenes, starts
from kinemimic.config.agent_file import AgentFile, load_agent
from kinemimic.config.settings import (
    BUDGET_KEYS,
    TRAIN_GROUPS,
    AgentFileSettings,
    CutSettings,
    FileSettings,
    PlanningSettings,
    PresetSettings,
    SeedSettings,
)
from kinemimic.config.values import Config
from kinemimic.logs.writer import require_tensorboard
from kinemimic.policy.policy import find_misfits
from kinemimic.training.checks import check_trainable
from kinemimic.training.settings import TrainSettings
from kinemimic.training.setup import Setup, first_model
from kinemimic.training.teacher import load_teacher
from learning.algorithms import ALGORITHMS
from learning.settings import AgentSettings, RunSettings


def make_setup(
    config: Config, drawn_seed: int = 0, checkpoint: Mapping[str, Any] | None = None
) -> Setup:
    """`drawn_seed` serves where the user has given none."""
    start, stored = None, None
    if checkpoint:
        config, stored = resuming.carry_on(config, checkpoint)
    elif "model_files" not in config:
        config = starts.with_a_shipped_start(config)
    if "model_files" in config and not checkpoint:
        start, config, file, stored = starts.as_a_start(config)
    else:
        file = load_agent(config, stored.scene if stored else None)
    scene, defaults = layers.merge(config, stored, file)
    if not checkpoint and (unknown := defaults.keys() - keys.fields_of(TRAIN_GROUPS).keys()):
        raise InputError(f"the preset {defaults['preset']} has {min(unknown)}, which is no setting")
    if any(key in config for key in BUDGET_KEYS):  # it replaces any other, whichever its unit
        defaults |= dict.fromkeys(BUDGET_KEYS)
    if start:
        policies.refuse_misfits(start, find_misfits(start, scene), config)

    scene = scenes.on_an_installed_engine(scene, config)
    engines.check(scene.character, scene.physics)
    options = config.build(TrainSettings, defaults)
    pretrain_engine = _pretrain_engine(options, scene)
    if (pretrain_engine or scene.physics.engine) != "simd":  # it has no probes to steer by
        defaults = {"test_episodes": 16} | defaults
        defaults["pretrain_share"] = defaults.get("pretrain_share") or 0.9
    spec = make_task(scene, 1, "train").spec
    check_trainable(scene)
    run = config.build(RunSettings, defaults)
    if options.tensorboard:
        require_tensorboard()
    seed = config.build(SeedSettings, defaults).rand_seed
    seed = drawn_seed if seed is None else seed

    name = config.build(AgentSettings, defaults).algorithm
    kind = choose(ALGORITHMS, name, "algorithm").Settings
    agent = config.build(kind, kind.defaults | defaults)
    if start and start.weights is None:
        raise InputError(f"{start.path} cannot be trained further; give the .pt policy")
    if start and start.weights:  # its networks keep their shapes, whatever is given
        agent = Config(start.weights.architecture.as_keys()).build(kind, dict(agent))
    model = first_model(scene, spec, agent, options, seed, start)
    planning = config.build(PlanningSettings, defaults)
    if planning.planning and not model.architecture.has_dynamics:
        raise InputError(
            "--planning needs a learned model: --agent_files data/agents/world_model.yaml"
        )
    teacher, agent_files = None, config.build(AgentFileSettings, defaults)
    if agent_files.teacher_file:
        path = config.find("teacher_file", agent_files.teacher_file).resolve()  # for a resume
        teacher = load_teacher(path, scene)
        agent_files = agent_files.model_copy(update={"teacher_file": str(path)})
    keys.announce_unread(config, scene.task)
    keys.announce_unread({*config.values, *file.written}, agent)
    _advise(config, file, run, pretrain_engine or scene.physics.engine)

    inputs = [config.build(each, defaults) for each in (PresetSettings, FileSettings, CutSettings)]
    groups = *inputs, agent_files, planning, options, run, agent
    record: dict[str, Any] = {"rand_seed": seed}
    for group in (*groups, scene.physics, scene.episode, scene.task):
        record |= group.model_dump(mode="json")
    # What was asked for stays on record, even if this task or algorithm does not read it.
    asked = {**(checkpoint["config"] if checkpoint else {}), **file.values, **config.values}
    for key in filter(asked.__contains__, keys.fields_of([AgentSettings, TaskSettings])):
        record.setdefault(key, to_jsonable_python(asked[key], fallback=str))
    sources = dict.fromkeys(start.sources if start else (), "") | ownership.inputs()
    if checkpoint and stored:
        resuming.refuse_changes(stored, scene, record, groups)
        sources = checkpoint["sources"]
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
        sources,
        presets.phases(options.phases),
        {*config.values, *["sturdiness"] * bool(start and start.training.get("is_hardened"))},
        teacher=teacher,
        plans=planning.planning,
    )


def _advise(config: Config, file: AgentFile, run: RunSettings, engine: EngineName) -> None:
    """`engine` is the one that trains."""
    if file.preset == "deepmimic":
        log.info(
            "This is DeepMimic's agent, which needs tens of millions of samples. For Kinemimic's "
            "faster agent, physics rate and time limits, add --fast true"
        )
        if run.max_samples and not any(key in config for key in BUDGET_KEYS):
            log.info("No budget is given, so it is --max_samples %d", run.max_samples)
    elif "anneal_samples" in config and "anneal_samples" in config.from_file:
        log.info(
            "The arg file's substeps and time limits, if DeepMimic's, slow this agent down; "
            "--fast true sets them aside"
        )
    if config.values.get("sturdiness") and engine != "simd":
        log.warning(
            "--sturdiness has no effect on %s, since robustness training runs on simd", engine
        )


def _pretrain_engine(options: TrainSettings, scene: Scene) -> EngineName | None:
    name, judge = options.pretrain_engine, scene.physics.engine
    if name == "auto":
        name = "simd"
        if reason := engines.obstacle(scene.character, scene.on_engine(name).physics):
            name = "mujoco"
            log.warning("%s. Training starts on %s instead, which is slower", reason, name)
    if name == "none" or name == judge:
        return None
    engines.check(scene.character, scene.on_engine(name).physics)
    return name
