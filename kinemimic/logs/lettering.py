"""Users' text in a plot."""

import textwrap

from matplotlib import font_manager


def as_text(label: str) -> str:
    """Matplotlib reads dollars as TeX, hides a label that starts with an underscore, and draws a
    box for a letter that its font lacks. Such a letter is given by its code instead."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    printable = (letter if letter.isprintable() else "?" for letter in label)
    drawn = "".join(
        each if font.get_char_index(ord(each)) else ascii(each)[1:-1] for each in printable
    )
    return " " + textwrap.fill(drawn, 110, max_lines=2).replace("$", r"\$")
