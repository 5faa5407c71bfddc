"""Kinemimic: teach a simulated character a motion-capture clip. See docs/reference/python.md.

Each name is imported at its first use, so that the command line starts without torch or Numba.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from env.character.kinematics import Kinematics as Kinematics
    from env.environment import CharacterEnv as CharacterEnv
    from env.spec import Done as Done
    from env.spec import EnvSpec as EnvSpec
    from env.spec import InputError as InputError
    from env.spec import RunError as RunError
    from env.spec import Step as Step
    from env.tasks.base import StepOutcome as StepOutcome
    from env.tasks.base import Task as Task
    from env.tasks.tracking import Imitate as Imitate
    from kinemimic.api import evaluate as evaluate
    from kinemimic.api import load_policy as load_policy
    from kinemimic.api import make_env as make_env
    from kinemimic.api import register_algorithm as register_algorithm
    from kinemimic.api import register_event as register_event
    from kinemimic.api import register_observation as register_observation
    from kinemimic.api import register_reward as register_reward
    from kinemimic.api import register_task as register_task
    from kinemimic.api import train as train
    from kinemimic.evaluation.scoring import Evaluation as Evaluation
    from kinemimic.policy.policy import Policy as Policy
    from kinemimic.training.run import TrainingResult as TrainingResult
    from learning.algorithms.base import Algorithm as Algorithm
    from learning.networks.model import Network as Network

_NAMES = {
    "env.environment": "CharacterEnv",
    "env.character.kinematics": "Kinematics",
    "env.spec": "Done EnvSpec InputError RunError Step",
    "env.tasks.base": "Task StepOutcome",
    "env.tasks.tracking": "Imitate",
    "kinemimic.api": "make_env train load_policy evaluate "
    "register_reward register_observation register_event register_task register_algorithm",
    "kinemimic.policy.policy": "Policy",
    "kinemimic.evaluation.scoring": "Evaluation",
    "kinemimic.training.run": "TrainingResult",
    "learning.algorithms.base": "Algorithm",
    "learning.networks.model": "Network",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if any(name.startswith(("PMI", "OMPI_", "SLURM_STEP")) for name in os.environ):
    importlib.import_module("kinemimic.training.script_ranks").end_job_on_exception()

if not TYPE_CHECKING:  # a type checker would else accept any misspelt name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'kinemimic' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
