"""Which rank does what."""

from collections.abc import Sequence
from dataclasses import dataclass

from learning.settings import RunSettings


@dataclass(frozen=True)
class Roles:
    """Rank 0 always hosts the trainer and the parameter server."""

    actors: dict[int, list[int]]  # by learner rank: the ranks that act for it, maybe itself
    gpus: dict[int, int | None]  # by learner rank: its GPU on its host

    @property
    def is_async(self) -> bool:
        """Whether rank 0 only serves."""
        return 0 not in self.actors

    @property
    def acting_ranks(self) -> list[int]:
        return sorted(rank for ranks in self.actors.values() for rank in ranks)

    def learner_of(self, actor: int) -> int:
        return next(learner for learner, ranks in self.actors.items() if actor in ranks)


def assign_roles(hosts: Sequence[int], gpu_counts: Sequence[int], run: RunSettings) -> Roles:
    """`hosts` and `gpu_counts` are by rank. Roles share a rank where there are too few."""
    ranks_per_learner = 2 if run.inference == "server" and len(hosts) > 1 else 1
    has_server_rank = run.param_server == "async" and len(hosts) > ranks_per_learner
    workers = range(int(has_server_rank), len(hosts))
    by_host: dict[int, list[int]] = {}
    for rank in workers:
        by_host.setdefault(hosts[rank], []).append(rank)

    if ranks_per_learner == 1:
        actors = {rank: [rank] for rank in workers}
    else:
        # One server per GPU, or per host without one, as far as each can have an actor.
        servers = {workers[0]}
        for ranks in by_host.values():
            servers.update(ranks[: min(max(gpu_counts[ranks[0]], 1), len(ranks) // 2)])
        actors = {server: [] for server in sorted(servers)[: len(workers) // 2]}
        for rank in workers:
            if rank not in actors:
                nearest = min(actors, key=lambda s: (hosts[s] != hosts[rank], len(actors[s])))
                actors[nearest].append(rank)
        for own in actors.values():
            if not own:
                own.append(max(actors.values(), key=len).pop())
    gpus = {
        rank: by_host[hosts[rank]].index(rank) % gpu_counts[rank] if gpu_counts[rank] else None
        for rank in actors
    }
    return Roles(actors, gpus)
