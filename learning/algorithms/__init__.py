"""Learning algorithms. Each is a file of losses; the trainer, memory and servers are shared."""

from learning.algorithms.amp import Amp, FirstOrderAmp
from learning.algorithms.awr import Awr
from learning.algorithms.base import Algorithm
from learning.algorithms.cacla import Cacla
from learning.algorithms.first_order import FirstOrder
from learning.algorithms.ppo import Ppo
from learning.algorithms.reinforce import Reinforce
from learning.algorithms.world_model import WorldModelAgent

ALGORITHMS: dict[str, type[Algorithm]] = {
    "ppo": Ppo,
    "first_order": FirstOrder,
    "amp": Amp,
    "amp_first_order": FirstOrderAmp,
    "awr": Awr,
    "cacla": Cacla,
    "reinforce": Reinforce,
    "world_model": WorldModelAgent,
}
