"""Write docs/reference/keys.md from the settings: `python scripts/keys.py`."""

import re
from pathlib import Path

from kinemimic.commands import COMMANDS, command, every_group
from kinemimic.config import defaults
from kinemimic.config.deepmimic_keys import IDLE_KEYS
from kinemimic.config.keys import sections

PAGE = Path(__file__).resolve().parent.parent / "docs/reference/keys.md"
_HEAD = """# Keys

Every key, as `python scripts/keys.py` writes it from the settings. A key means the same as
`--key value`, in an arg file, and as a keyword in Python. The agent's keys may also stand in an
agent file. `none` switches a setting off.

The first default is that of a new run on one short clip. After it come the algorithms and
[the presets](training.md#presets) under which it differs. A stored policy or run keeps its own
values. A key that the command, the task or the algorithm does not read is accepted, and listed as
having no effect. A resumed run cannot change the keys marked *fixed*.
"""


def page() -> str:
    lines = [_HEAD]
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
                values = [defaults.usual(key, field), *defaults.others(key, field)]
                values = [re.sub(r"^(.*: )?(.*)", r"\1`\2`", each, count=1) for each in values]
                lines.append(f"| `{key}` | {'; '.join(values)} | {meaning} |")
            lines.append("")
    idle = ", ".join(f"`{key}`" for key in IDLE_KEYS)
    return "\n".join([*lines, f"## DeepMimic's keys that have no effect\n\n{idle}\n"])


if __name__ == "__main__":
    PAGE.write_text(page())
