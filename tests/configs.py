"""Resolved settings, as `train` would be handed them."""

from env.spec import log
from kinemimic.commands import every_group
from kinemimic.config import layers
from kinemimic.config import words as parser
from kinemimic.config.resolve import resolve
from kinemimic.config.scenes import load_clips
from kinemimic.config.settings import TRAIN_GROUPS
from kinemimic.config.values import Config


def from_words(words, groups=TRAIN_GROUPS):
    return resolve(parser.from_command_line(words)[1], groups, every_group)


def from_keys(keys):
    return resolve(parser.from_keywords(keys), TRAIN_GROUPS, every_group)


def build_scene(config, stored=None):
    return layers.merge(config, stored and layers.Stored(stored))[0]


def read_motion(path, character, warn=log.warning):
    """As with no keys."""
    return load_clips(Config(), character, path=path, warn=warn)
