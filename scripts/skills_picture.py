"""Draw the README's picture, docs/pictures/skills.gif: `python scripts/skills_picture.py`.

Each panel is a shipped policy, simulated on PyBullet from the start of its clip.
"""

from pathlib import Path

from PIL import Image, ImageDraw

import kinemimic
from kinemimic.evaluation.simulation import simulate
from kinemimic.viewer.renderer import Renderer

ROOT = Path(__file__).resolve().parent.parent
SKILLS = ("backflip", "cartwheel", "spinkick", "run", "dance_a", "roll")
WIDTH, HEIGHT = 140, 190  # of a panel
SECONDS = 3.6
STRIDE, FRAME_MILLISECONDS = 2, 70  # every other control step, at about real time
COVER = 11  # the frame with which the loop begins, and all that a still preview shows
COLORS = 48


def film(skill: str) -> list[Image.Image]:
    policy = kinemimic.load_policy(ROOT / f"data/policies/humanoid3d_{skill}.pt")
    rollout = simulate(policy, SECONDS)
    if rollout.fell_at is not None:
        raise SystemExit(f"the {skill} fell after {rollout.fell_at:.2f} s")
    renderer = Renderer(policy.scene.character, WIDTH, HEIGHT)
    panels = [Image.fromarray(renderer.render(pose)) for pose in rollout.clip.poses[::STRIDE]]
    for panel in panels:
        ImageDraw.Draw(panel).text((WIDTH / 2, 4), skill, "#333", anchor="ma", font_size=13)
    return panels


def side_by_side(panels: tuple[Image.Image, ...]) -> Image.Image:
    frame = Image.new("RGB", (len(panels) * (WIDTH + 2) - 2, HEIGHT), "white")
    for index, panel in enumerate(panels):
        frame.paste(panel, (index * (WIDTH + 2), 0))
    return frame


def main() -> None:
    frames = [side_by_side(panels) for panels in zip(*map(film, SKILLS), strict=True)]
    frames = frames[COVER:] + frames[:COVER]
    # One palette and no dithering, so that nothing flickers and flat areas compress.
    palette = frames[0].quantize(COLORS, Image.Quantize.MAXCOVERAGE, kmeans=1)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames)
    path = ROOT / "docs/pictures/skills.gif"
    first.save(path, save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0)


if __name__ == "__main__":
    main()
