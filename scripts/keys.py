"""Write docs/keys.md from the settings: `python scripts/keys.py`."""

import re
from itertools import product
from pathlib import Path

from kinemimic.commands import COMMANDS, command, every_group
from kinemimic.config import presets
from kinemimic.config.deepmimic_keys import IDLE_KEYS
from kinemimic.config.keys import defaults_of, sections
from kinemimic.config.words import to_words

PAGE = Path(__file__).resolve().parent.parent / "docs/keys.md"
_HEAD = """# Keys

Every key, as `python scripts/keys.py` writes it from the settings. A key means the same as
`--key value`, in an arg file, and as a keyword in Python. The agent's keys may also stand in an
agent file. `none` switches a setting off.

A key takes its value from the last of these that has one: the default below, the preset, a policy
or run that is carried on, the agent file, the arg file, and the command line. Where the algorithm
`first_order` or [a preset](training.md#presets) differs from the default, its value follows. A key
that the command, the task or the algorithm does not read is accepted, and listed as having no
effect. A resumed run cannot change the keys marked *fixed*.
"""


def page() -> str:
    lines, every = [_HEAD], {name: presets.read(name) for name in presets.files()}
    for name, section in product(list(every), presets.SECTIONS):
        every[f"{name} with {section}"] = every[name].get(section, {})
    for group in every_group():
        readers = [f"`{name}`" for name in COMMANDS if group in command(name).SETTINGS]
        for index, (title, fields) in enumerate(sections([group])):
            name, _, remark = title.partition(" (")
            lines.append(f"{'###' if index else '##'} {name}\n")
            if readers and not index:
                remark = remark and f" {remark[0].upper()}{remark[1:-1]}."
                lines.append(f"Keys of {', '.join(readers)}.{remark}\n")
            lines.append("| Key | Default | Meaning |\n|---|---|---|")
            for key, field in fields.items():
                meaning = " ".join((field.description or "").split()).replace("*", "\\*")
                meaning += " *Fixed.*" * ("fixed" in field.metadata)
                own = defaults_of(group, key, field)
                others: dict[str, list[str]] = {}
                for preset, values in every.items():
                    if key in values:
                        others.setdefault(" ".join(to_words(values[key])), []).append(preset)
                defaults = [re.sub(r"^(\w+: )?(.*)", r"\1`\2`", each, count=1) for each in own]
                defaults += [f"{', '.join(names)}: `{word}`" for word, names in others.items()]
                lines.append(f"| `{key}` | {'; '.join(defaults)} | {meaning} |")
            lines.append("")
    idle = ", ".join(f"`{key}`" for key in IDLE_KEYS)
    return "\n".join([*lines, f"## DeepMimic's keys that have no effect\n\n{idle}\n"])


if __name__ == "__main__":
    PAGE.write_text(page())
