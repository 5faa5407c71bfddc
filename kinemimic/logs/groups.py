"""Groups runs that are seeds of one setting, by the config.yaml beside each log."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from env.formats.files import MAX_SETTINGS_BYTES, read_text
from env.spec import InputError, log
from kinemimic.logs import LOG_NAME
from kinemimic.logs.run_log import RunLog

# Keys that may differ between seeds of one setting.
_INCIDENTAL = {
    "rand_seed", "output_path", "int_output_path", "resume", "overwrite", "config_version",
    "arg_file", "quiet", "tensorboard",
}  # fmt: skip
_MAX_KEYS_IN_LABEL = 3


@dataclass(frozen=True)
class Group:
    label: str
    logs: list[RunLog]


def group_seeds(logs: Sequence[RunLog]) -> list[Group]:
    """In order of first appearance. A log with no settings beside it stands alone."""
    found: list[tuple[dict[str, str], list[RunLog]]] = []
    for run in logs:
        settings = _read_settings(run.path) if len(logs) > 1 else {}
        seeds = next((seeds for other, seeds in found if settings and other == settings), None)
        if seeds is None:
            found.append((settings, [run]))
        else:
            seeds.append(run)
    known = [settings for settings, _ in found if settings]
    keys = dict.fromkeys(key for settings in known for key in settings)
    differing = [key for key in keys if len({settings.get(key) for settings in known}) > 1]
    root = Path(os.path.commonpath([_run_path(run).parent for run in logs]))
    groups = []
    for settings, seeds in found:
        label = str(_run_path(seeds[0]).relative_to(root))
        if len(seeds) > 1:
            label += f" and {len(seeds) - 1} more"
        if settings and 0 < len(differing) <= _MAX_KEYS_IN_LABEL:
            label += f" ({', '.join(f'{key} {settings.get(key)}' for key in differing)})"
        groups.append(Group(label, seeds))
    return groups


def _run_path(run: RunLog) -> Path:
    path = Path(os.path.abspath(run.path))
    return path.parent if path.name == LOG_NAME else path


def _read_settings(log_path: Path) -> dict[str, str]:
    path = log_path.with_name("config.yaml")
    if log_path.name != LOG_NAME or not path.is_file():
        return {}
    try:
        settings = yaml.safe_load(read_text(path, MAX_SETTINGS_BYTES))
    except (InputError, yaml.YAMLError, ValueError, RecursionError):
        settings = None
    if not isinstance(settings, dict):
        log.warning("%s: not readable as settings, so this run is not grouped with its seeds", path)
        return {}
    # Dumping keeps YAML's aliases as aliases, where str() would expand them without bound.
    return {
        str(key): yaml.safe_dump(value, default_flow_style=True).removesuffix("...\n").strip()
        for key, value in settings.items()
        if key not in _INCIDENTAL
    }
