"""The text of `--help`."""

import textwrap

from pydantic.fields import FieldInfo

from kinemimic.commands import COMMANDS, command
from kinemimic.config import keys
from kinemimic.config.settings import AgentFileSettings, CommonSettings
from learning.settings import AgentSettings

_START = """
For a command's examples and keys: kinemimic COMMAND --help. To start:
  kinemimic train --arg_file args/train_humanoid3d_walk_args.txt --num_workers auto
  kinemimic play --model_files output"""
_DEFAULTS = """In brackets is each key's default, as a new run on one short clip has it. Then come
the algorithms and the presets under which it differs. A stored policy or run keeps its own."""


def text(name: str | None, is_full: bool) -> str:
    operands = getattr(command(name), "OPERANDS", "") if name else ""
    usage = f"kinemimic {name or 'COMMAND'} {operands} [--arg_file FILE] [--key value ...] [--json]"
    lines = [f"usage: {' '.join(usage.split())}", ""]
    if name is None:
        lines += [
            f"  {each:8} {(command(each).__doc__ or '').splitlines()[0]}" for each in COMMANDS
        ]
        return "\n".join([*lines, _START])
    groups = [CommonSettings, *command(name).SETTINGS]
    summary, _, examples = (command(name).__doc__ or "").partition("\n\n")
    lines += [summary, "", "Examples:", textwrap.indent(examples, "  ")]
    if not is_full:
        from env.tasks.tracking_settings import TrackingSettings

        fields = {
            key: field for each in reversed(groups) for key, field in each.model_fields.items()
        }
        fields = TrackingSettings.model_fields | fields
        lines.append("Common keys, with their defaults:")
        for key in command(name).COMMON.split():
            lines += _entry(key, fields[key], is_full)
        return "\n".join([*lines, "", f"For the other keys: kinemimic {name} --help all"])
    trains = AgentSettings in groups
    lines.append(_DEFAULTS)
    for group in (each for each in groups if trains or each is not AgentFileSettings):
        for title, fields in keys.sections([group]):
            lines += ["", f"{title}:"]
            for key, field in fields.items():
                if trains or not (field.description or "").startswith("Training only"):
                    lines += _entry(key, field, is_full)
    return "\n".join(lines)


def _entry(key: str, field: FieldInfo, is_full: bool) -> list[str]:
    from kinemimic.config import defaults  # which imports Numba

    meaning = textwrap.wrap(field.description or "", 92, break_on_hyphens=False)
    values = [defaults.usual(key, field), *(defaults.others(key, field) if is_full else ())]
    return [f"  --{key} ({'; '.join(values)})", *(f"      {line}" for line in meaning)]
