"""Recognising limb joints by the names that rigs commonly give them."""

import re
from collections import Counter
from itertools import dropwhile

SIDES = ("right", "left")
LEG, ARM = ("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist")
LIMBS = [tuple(f"{side}_{part}" for part in parts) for parts in (LEG, ARM) for side in SIDES]

# Most telling first: "Shoulder" is the collar bone in a rig that also has an "Arm".
_STEMS = {
    "knee": ("knee", "shin", "calf", "lowerleg", "lowleg", "loleg", "leglower", "tibia", "leg"),
    "hip": ("upleg", "upperleg", "legupper", "thigh", "thighbend", "femur", "hip", "leg"),
    "ankle": ("ankle", "foot"),
    "elbow": (
        "elbow", "forearm", "forearmbend", "lowerarm", "lowarm", "loarm", "armlower", "radius",
    ),
    "shoulder": (
        "upperarm", "uparm", "armupper", "arm", "shldr", "shldrbend", "humerus", "shoulder",
    ),
    "wrist": ("wrist", "hand"),
}  # fmt: skip
_SIDE_WORDS = {"l": "left", "left": "left", "r": "right", "right": "right"}
_FILLER = {"jnt", "bone", "bind", "def"}
_COPY_NUMBER = re.compile(r"[._ ]?\d+$")
_RUN_TOGETHER = re.compile(
    f"(left|right|l|r)({'|'.join(stem for stems in _STEMS.values() for stem in stems)})"
)


def roles_by_name(names: list[str], parents: list[int]) -> dict[str, int]:
    """The limb roles and the head (as "neck") that the names make plain; parents come first."""
    # Blender numbers a second skeleton's bones. Where only some are, they are parts of a bone.
    if sum(bool(_COPY_NUMBER.search(name)) for name in names) > 0.8 * len(names):
        names = [_COPY_NUMBER.sub("", name) for name in names]
    worded = [_words(name) for name in names]
    counts = Counter(word for words in worded for word in set(words))
    prefixes = {word for word, count in counts.items() if count > len(names) / 3}
    prefixes -= {*_SIDE_WORDS, "hand"}  # fingers can outnumber the rest
    carriers = set(parents)
    first: dict[tuple[str, str], int] = {}
    shins: dict[tuple[str, int], int] = {}  # by side and parent
    for index, words in enumerate(worded):
        kept = [word for word in dropwhile(prefixes.__contains__, words) if word not in _FILLER]
        side, stem = _side_and_stem(kept)
        # Helper joints borrow the names of bones, but carry no joint themselves.
        if index in carriers or stem in (*_STEMS["ankle"], *_STEMS["wrist"], "head"):
            above = first.get((side, stem))
            if above is None or (
                above == parents[index] and _is_marked(names[above], names[index])
            ):
                first[side, stem] = index
        elif stem in _STEMS["knee"]:  # a shin carries none either, if its foot is an IK bone
            shins.setdefault((side, parents[index]), index)
    roles = {"neck": first["", "head"]} if ("", "head") in first else {}
    for side in SIDES:
        for part, stems in _STEMS.items():
            found = [first[side, stem] for stem in stems if (side, stem) in first]
            free = [index for index in found if index not in roles.values()]
            if free:
                roles[f"{side}_{part}"] = free[0]
        hip = roles.get(f"{side}_hip", -1)
        if (side, hip) in shins and all(parents[joint] != hip for joint in carriers - {-1}):
            roles.setdefault(f"{side}_knee", shins[side, hip])
    return roles


def is_named_head(name: str) -> bool:
    return "head" in _words(name)


def _is_marked(name: str, plain: str) -> bool:
    """Whether `name` is `plain` with marks added, as a helper above a bone is: `__Leg`."""
    return len(name) > len(plain) and _words(name) == _words(plain)


def _words(name: str) -> list[str]:
    bare = re.split(r"[:|]", name)[-1]
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", bare)]


def _side_and_stem(words: list[str]) -> tuple[str, str]:
    side = next((_SIDE_WORDS[word] for word in words if word in _SIDE_WORDS), "")
    stem = "".join(word for word in words if word not in _SIDE_WORDS)
    if not side and (found := _RUN_TOGETHER.fullmatch(stem)):
        return _SIDE_WORDS[found[1]], found[2]
    return side, stem
