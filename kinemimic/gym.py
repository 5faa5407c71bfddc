"""Gymnasium environments over the trainer's own. Importing this registers `Kinemimic-v0`."""

from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from env import terrain
from env.scene import Mode
from env.spec import Array, Done, InputError
from env.tasks.tracking import Tracking
from kinemimic import api
from kinemimic.viewer.renderer import Renderer

ENV_ID = "Kinemimic-v0"
_DEFAULT_CLIP = "data/motions/humanoid3d_walk.txt"
Info = dict[str, Any]


class KinemimicVectorEnv(VectorEnv):
    """All the characters step in one call. One whose episode has ended restarts at the next."""

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 30,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self, num_envs: int = 1, render_mode: str | None = None, mode: Mode = "train", **keys: Any
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode {render_mode!r} is not supported; rgb_array is")
        if keys.get("rand_seed") is not None:
            raise InputError("give the seed to reset(seed=...), not as rand_seed")
        if all(keys.get(key) is None for key in ("motion_file", "arg_file", "model_files")):
            keys["motion_file"] = _DEFAULT_CLIP
        self.num_envs, self.render_mode = num_envs, render_mode
        self.batch = api.open_env(api.make_scene(keys, mode), num_envs, mode, None)
        scene, spec = self.batch.scene, self.batch.spec
        self.metadata = {**self.metadata, "render_fps": scene.physics.control_rate}
        self.single_observation_space = Box(-np.inf, np.inf, (spec.observation_size,))
        self.single_action_space = Box(*np.array([spec.action_low, spec.action_high], np.float32))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._renderer = Renderer(scene.character) if render_mode else None
        self._ended = np.zeros(num_envs, bool)
        self._samples = 0  # since the last seed; time limits anneal over them
        self._is_started = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """`options` may give a `start_time` in the clip, in seconds."""
        super().reset(seed=seed)
        options = options or {}
        if unknown := options.keys() - {"start_time"}:
            raise InputError(f"{min(unknown)} is not an option of reset; start_time is")
        if seed is not None and self._is_started:
            # A simulator remembers contacts and a task its failures; a seed must forget both.
            self.batch.close()
            self.batch = api.open_env(self.batch.scene, self.num_envs, self.batch.mode, None)
            self._samples = 0
        self.batch.rng, self._is_started = self.np_random, True
        self._ended[:] = False
        return self.batch.reset(start_time=options.get("start_time")), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        restarting = self._ended
        observations, rewards, terminated, truncated, info = self.advance(actions)
        if restarting.any():
            observations[restarting] = self.batch.reset(np.flatnonzero(restarting))
            for values in (rewards, terminated, truncated, *info.values()):
                values[restarting] = 0
        self._ended = terminated | truncated
        masks = {f"_{key}": ~restarting for key in info}
        return observations, rewards, terminated, truncated, info | masks

    def advance(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        """A step that restarts nothing."""
        if not self._is_started:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        actions = np.asarray(actions)
        if actions.shape != self.action_space.shape:
            raise ValueError(
                f"expected {self.batch.spec.action_size} numbers for each of {self.num_envs} "
                f"characters, got the shape {actions.shape}"
            )
        step = self.batch.step(actions)
        self._samples += self.num_envs
        self.batch.anneal(self._samples)
        blown = np.isnan(step.rewards)  # a NaN would poison a learner that does not expect it
        info = {name: np.where(blown, 0.0, values) for name, values in step.metrics.items()}
        info |= {"failed": step.done == Done.FAILED, "blew_up": blown}
        terminated = (step.done == Done.FAILED) | (step.done == Done.SUCCEEDED)
        rewards = np.where(blown, 0.0, step.rewards)
        return step.observations, rewards, terminated, step.done == Done.TIMED_OUT, info

    def render(self) -> Any:
        """A (height, width, 3) picture of each character, beside its reference."""
        if self._renderer is None:
            return None
        task, poses = self.batch.task, self.batch.state.pose
        ghosts = grounds = props = markers = cast(Any, [None] * len(poses))
        if isinstance(task, Tracking):
            ghosts = task.reference.state.pose.copy()
            ghosts[:, 1] += terrain.levels(task.grounds, ghosts[:, :3])
        if task.scene.physics.is_uneven:
            grounds = task.grounds
        if task.prop:
            props = [(task.prop, state[:7]) for state in task.props]
        return tuple(map(self._renderer.render, poses, ghosts, markers, props, grounds))

    def close_extras(self, **_: Any) -> None:
        if hasattr(self, "batch"):  # not if the constructor failed
            self.batch.close()


class KinemimicEnv(gymnasium.Env):
    """One character. The keywords are those of `kinemimic.make_env`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, mode: Mode = "train", **keys: Any) -> None:
        self._vector = vector = KinemimicVectorEnv(1, render_mode, mode, **keys)
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": vector.metadata["render_fps"]}
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        observations, info = self._vector.reset(seed=seed, options=options)
        self._np_random, self._np_random_seed = self._vector.np_random, self._vector.np_random_seed
        return observations[0], info

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        observations, rewards, terminated, truncated, info = self._vector.advance(
            np.asarray(action)[None]
        )
        own = {key: values.item() for key, values in info.items()}
        return observations[0], rewards.item(), terminated.item(), truncated.item(), own

    def render(self) -> Any:
        return self._vector.render()[0] if self.render_mode else None

    def close(self) -> None:
        self._vector.close()


gymnasium.register(
    ENV_ID, f"{__name__}:KinemimicEnv", vector_entry_point=f"{__name__}:KinemimicVectorEnv"
)
