"""The policy that a run starts from."""

from dataclasses import replace
from functools import partial
from itertools import chain

from env.character.model import Character
from env.formats.files import ROBOT_MODELS, ROBOT_MOTIONS
from env.formats.motion_file import is_take
from env.settings import PhysicsSettings
from env.spec import log
from env.tasks.tracking_settings import TrackingSettings
from kinemimic.config import keys, layers, scenes
from kinemimic.config.agent_file import AgentFile, load_agent
from kinemimic.config.policies import (
    at_its_frame_rate,
    find_other_character,
    refuse_misfits,
    scene_for,
)
from kinemimic.config.resources import SHIPPED
from kinemimic.config.settings import CutSettings
from kinemimic.config.values import Config
from kinemimic.policy.loader import open_policy
from kinemimic.policy.policy import Policy, compare_characters
from learning.networks.architecture import Architecture
from learning.settings import AgentSettings


def with_a_shipped_start(config: Config) -> Config:
    """A robot learns one clip sooner, and sturdier, from a general policy that is for its motors.
    None is taken where a key would change that policy's networks, its sensors or its world."""
    fixed = (keys.fixed(each) for each in (PhysicsSettings, TrackingSettings))
    shapes = {*Architecture.model_fields, "dynamics_layers", "algorithm", "agent_files"}
    clashes = {"preset", "library", *shapes, *chain(*fixed)}
    if clashes & config.values.keys() or not {"character_files", "motion_file"} <= {*config.values}:
        return config
    model, motion = config.find("character_files"), config.find("motion_file")
    is_one_clip = motion.suffix.lower() in ROBOT_MOTIONS or is_take(motion)
    if model.suffix.lower() not in ROBOT_MODELS or not is_one_clip:
        return config
    robot = scenes.load_robot(model, config, warn=lambda _: None)
    if not (name := shipped_for(robot)):
        return config
    log.info(
        "It starts from %s, whose CREDITS.md then goes with your policy. --preset robot starts "
        "from nothing",
        name,
    )
    return replace(config, values={**config.values, **robot.own_physics, "model_files": name})


def shipped_for(robot: Character) -> str | None:
    """The general policy that is for its motors."""
    for path in sorted(SHIPPED.glob("data/policies/*_general.pt")):
        own = open_policy(path).scene.character
        if not compare_characters(own, robot) and _motors(own) == _motors(robot):
            return path.relative_to(SHIPPED).as_posix()
    return None


def _motors(robot: Character) -> object:
    figures = [(each.kp, each.kd, each.torque_limit, each.speed_limit) for each in robot.hinges]
    return robot.hinge_names, robot.default_angles, figures


def as_a_start(config: Config) -> tuple[Policy, Config, AgentFile, layers.Stored]:
    """The policy that a run starts from, with all that `layers.merge` then needs."""
    start = open_policy(config.find("model_files"), partial(scene_for, config))
    refuse_misfits(start, find_other_character(start, config), config)
    config, file = at_its_frame_rate(start, config), load_agent(config, start.scene)
    if start.version is None and start.weights:  # a checkpoint of DeepMimic's
        return start, config, file, layers.Stored(start.scene, {"preset": "deepmimic"}, True)
    given, own, scene = {**file.values, **config.values}, start.config, start.scene
    names = {"preset", *keys.fields_of([AgentSettings])}
    if "motion_file" not in given:
        names |= {"motion_fps", *CutSettings.model_fields}
    has_other_clips = "motion_file" in given or "library" in given or len(scene.clips) == 1
    is_new = (scene.is_library and has_other_clips) or given.get(
        "scene", scene.task.name
    ) != scene.task.name
    if start.weights:  # an older policy has no other record of its networks
        own = start.weights.architecture.as_keys() | own
    kept = {key: value for key, value in own.items() if key in names}
    return start, config, file, layers.Stored(scene, kept, is_new)
