"""Learning algorithms. Each is a file of losses; the trainer, memory and servers are shared."""

from learning.algorithms.base import Algorithm
from learning.algorithms.ppo import Ppo

ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": Ppo}
