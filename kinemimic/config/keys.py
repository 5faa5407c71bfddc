"""Which keys there are: those of fixed groups, and those that each task and algorithm owns."""

from collections.abc import Container, Iterable, Iterator

from pydantic.fields import FieldInfo

from env.settings import TaskSettings
from env.spec import Settings, log
from learning.settings import AgentSettings

Fields = dict[str, FieldInfo]  # by key
CHOOSERS: dict[type[Settings], str] = {TaskSettings: "scene", AgentSettings: "algorithm"}


def choices(group: type[Settings]) -> dict[str, type[Settings]]:
    """By name, the settings of every task or of every algorithm. Imports Numba, or torch."""
    if group is TaskSettings:
        from env.tasks import TASKS

        return {name: task.Settings for name, task in TASKS.items()}
    if group is AgentSettings:
        from learning.algorithms import ALGORITHMS

        return {name: algorithm.Settings for name, algorithm in ALGORITHMS.items()}
    return {}


def sections(groups: Iterable[type[Settings]]) -> Iterator[tuple[str, Fields]]:
    """Each group's title and keys. After a task's or an agent's come those that only some own."""
    for group in groups:
        yield (group.__doc__ or "").splitlines()[0], group.model_fields
        owned: dict[str, Fields] = {}
        every = choices(group)
        for settings in every.values():
            for key, field in settings.model_fields.items():
                if key not in group.model_fields:
                    owners = ", ".join(n for n, each in every.items() if key in each.model_fields)
                    owned.setdefault(f"With --{CHOOSERS[group]} {owners}", {}).setdefault(
                        key, field
                    )
        yield from owned.items()


def fields_of(groups: Iterable[type[Settings]]) -> Fields:
    return {key: field for _, fields in sections(groups) for key, field in fields.items()}


def fixed(group: type[Settings]) -> list[str]:
    """Its keys that a resumed run must keep."""
    return [key for key, field in group.model_fields.items() if "fixed" in field.metadata]


def announce_unread(keys: Container[str], chosen: TaskSettings | AgentSettings) -> None:
    """List those of `keys` that only other tasks, or other algorithms, read."""
    group = TaskSettings if isinstance(chosen, TaskSettings) else AgentSettings
    others = fields_of([group]).keys() - type(chosen).model_fields.keys()
    if unread := sorted(key for key in others if key in keys):
        key = CHOOSERS[group]
        log.info(
            "These have no effect with --%s %s: --%s",
            key,
            getattr(chosen, key),
            ", --".join(unread),
        )
