"""What a character can be asked to do. Each task is a file, with its own settings."""

from dataclasses import replace

import numpy as np

from env.character import kinematics
from env.scene import Mode, Scene
from env.spec import ObservationGroup, choose
from env.tasks.amp.dribble import Dribble
from env.tasks.amp.getting_up import HeadingGetUp
from env.tasks.amp.steering import Heading, Target
from env.tasks.amp.strike import Strike
from env.tasks.amp.style import Style
from env.tasks.base import Task
from env.tasks.tracking import RobotTracking, Tracking

TASKS: dict[str, type[Task]] = {
    "imitate": Tracking,
    "imitate_robot": RobotTracking,
    "imitate_amp": Style,
    "heading_amp": Heading,
    "target_amp": Target,
    "heading_amp_getup": HeadingGetUp,
    "strike_amp": Strike,
    "dribble_amp": Dribble,
}


def make_task(scene: Scene, num_envs: int, mode: Mode) -> Task:
    """The scene's task, with every group that it observes in its spec."""
    task = choose(TASKS, scene.task.name, "scene")(scene, num_envs, mode)
    rest = kinematics.forward(scene.character, scene.character.rest_pose()[None])
    observed = task.observe_groups(rest, np.arange(1))
    groups = {name: ObservationGroup(values.shape[1]) for name, values in observed.items()}
    task.spec = replace(task.spec, groups={**groups, **task.spec.groups})
    return task
