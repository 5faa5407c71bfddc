"""A task's terms by themselves, with no engine."""

import numpy as np

from env.motion.clips import Clip
from env.scene import Scene
from env.tasks import make_task
from env.tasks.tracking import TrackingSettings


def task_on(character, poses, mode="test", count=1, seconds=1.0, loops=False, **keys):
    """On a clip of these poses, so many seconds apart, with its root where they have it."""
    clip = Clip("clip", np.full(len(poses), seconds), poses, loops)
    task = make_task(Scene(character, (clip,), task=TrackingSettings(**keys)), count, mode)
    task.reference.shifts[:] = poses[0, :3] * (1, 0, 1)
    return task


def next_wrenches(task):
    """(envs, 6) on each root, from the events before a step, and from the pushes under way."""
    state = task.context.state
    task.before_step()
    task.context.program([state.pushing()]).run()
    wrenches, state.wrenches[:] = state.wrenches[:, 0].astype(float), 0.0
    return wrenches
