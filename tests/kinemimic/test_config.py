import re
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from env.settings import EpisodeSettings, PhysicsSettings
from env.spec import InputError
from kinemimic import commands
from kinemimic.cli import main
from kinemimic.config.agent_file import read_agent_file
from kinemimic.config.keys import fields_of
from kinemimic.config.runs import make_setup
from kinemimic.config.settings import CommonSettings
from kinemimic.config.words import from_command_line, read_arg_file, to_words
from learning.settings import AgentSettings, RunSettings
from tests.configs import from_keys, from_words

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
KEYS = st.text("abc_", min_size=1, max_size=5)
WORDS = st.lists(st.sampled_from(["1", "-0.5", "a/b.txt", "true", "1e-4", "é"]), max_size=3)
GAPS = st.sampled_from(
    [" ", " \\\n", "\t", "\n", "\r\n", "\n\n  ", " # note --x 1\n", "\n#--y 2\r\n"]
)

NESTED_ANCHORS = (
    "[&a0 [x]" + "".join(f", &a{n + 1} [" + f"*a{n}, " * 9 + "]" for n in range(10)) + "]"
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("config") / "file.txt"


def from_file(path, text, *words):
    path.write_bytes(text.encode())
    return from_words(["--arg_file", str(path), *words])


@QUICK
@given(st.dictionaries(KEYS, WORDS, min_size=1, max_size=4), st.booleans(), st.data())
def test_layout_comments_and_marks_do_not_change_an_arg_file(path, keys, has_mark, data):
    tokens = [token for key, words in keys.items() for token in (f"--{key}", *words)]
    text = "\ufeff" * has_mark + "".join(token + data.draw(GAPS) for token in tokens)
    path.write_bytes(text.encode())
    assert {key: list(each.words) for key, each in read_arg_file(path).items()} == keys


def test_the_command_line_wins_and_then_the_files_first(path):
    text = "--fall_contact_bodies 1 2 3 --time_lim_max 4 --time_lim_max 5 --arg_file absent"
    episode = from_file(path, text, "--fall_contact_bodies", "7").build(EpisodeSettings)
    assert (episode.fall_contact_bodies, episode.time_lim_max) == ((7,), 4)


def test_values_as_people_write_them(path):
    text = '--gravity 0,-1.6, 0 --engine MuJoCo --max_samples 3.2e7 --resume T --output_path "a b"'
    arguments = from_file(path, text, "--actor_stepsize=1e-4", "--target_kl", "none")
    physics, run, agent = map(arguments.build, (PhysicsSettings, RunSettings, AgentSettings))
    assert (physics.gravity, physics.engine) == ((0, -1.6, 0), "mujoco")
    assert (run.max_samples, run.resume, run.output_path) == (32_000_000, True, "a b")
    assert (agent.actor_stepsize, agent.target_kl) == (1e-4, None)


@pytest.mark.parametrize("words", ["fast", "1.5", "1 2", "", "-3", "nan"])
def test_a_wrong_value_names_the_file_line_and_key(path, words):
    with pytest.raises(InputError, match=r"file.txt, line 2: --batch_size"):
        from_file(path, f"--epochs 1\n--batch_size {words}").build(AgentSettings)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("--a 'my walk.txt'", ["my walk.txt"]),
        ("--a=5000", ["5000"]),
        ('--a="b c"', ["b c"]),
        ("--a='b # c' # note", ["b # c"]),
        ("--a 1 \\\r\n  2 \\", ["1", "2"]),
        ("--a neck=Head", ["neck=Head"]),
        (r"--a C:\takes\tom's.txt D:\sam's", [r"C:\takes\tom's.txt", r"D:\sam's"]),
    ],
)
def test_an_arg_file_reads_as_a_command_line_does(path, text, words):
    path.write_bytes(text.encode())
    assert list(read_arg_file(path)["a"].words) == words


def test_the_defaults_that_help_shows_are_those_that_a_new_run_gets(capsys):
    assert main(["train", "--help", "all"]) == 0
    shown = dict(re.findall(r"^  --(\w+) \(([^;\n]*).*\)$", capsys.readouterr().out, re.MULTILINE))
    resolved = make_setup(from_keys({"motion_file": "data/motions/humanoid3d_walk.txt"})).config
    found = {"motion_file", "rand_seed", "preset", "fall_contact_bodies"}  # given, drawn or derived
    words = {key: " ".join(to_words(value)) for key, value in resolved.items() if key not in found}
    assert len(words) > 120 and words == {key: shown[key] for key in words}


@pytest.mark.parametrize("name", commands.COMMANDS)
def test_help_is_short_and_its_examples_are_accepted(name, capsys):
    assert main([name, "--help"]) == 0
    shown = capsys.readouterr().out
    examples = re.findall(rf"^  .*kinemimic {name}(.*)", shown, re.MULTILINE)
    assert len(shown.splitlines()) < 100 and len(examples) >= 2
    for example in examples:
        _, typed = from_command_line(example.split())
        groups = [CommonSettings, *commands.command(name).SETTINGS]
        assert typed.keys() - {"json"} <= fields_of(groups).keys()


def test_the_whole_help_of_eval_leaves_out_what_only_training_reads(capsys):
    assert main(["eval", "--help", "all"]) == 0
    shown = capsys.readouterr().out
    assert "  --friction (" in shown and "  --helping_share (" not in shown


def test_a_control_rate_that_would_hang_is_refused():
    with pytest.raises(InputError, match=r"--control_rate 1e-6: .* 0\.1"):
        from_keys({"control_rate": "1e-6"}).build(PhysicsSettings)


def test_yaml_takes_what_a_command_line_does(path):
    path.write_text("memory_size: 1e5\ncritic_layers: 8 4\ndiscriminator_layers: none")
    expected = {"memory_size": 100_000, "critic_layers": (8, 4), "discriminator_layers": ()}
    assert read_agent_file(path).values == expected


def test_a_misspelt_key_gets_a_suggestion(path):
    with pytest.raises(InputError, match=r"line 1: --batch-sise .* did you mean batch_size\?"):
        from_file(path, "--batch-sise 4")


def test_yaml_as_people_write_it(path):
    text = "\ufeffActor_Stepsize: 1e-4\r\nactor_layers: [8,\t4]\r\n\r\ntarget_kl: None # off\r\n"
    path.write_bytes(text.encode())
    expected = {"actor_stepsize": 1e-4, "actor_layers": (8, 4), "target_kl": None}
    assert read_agent_file(path).values == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs: 1\ndiscont: 0.9", "line 2: discont .* did you mean discount"),
        ("epochs: many", "line 1: epochs many: .*integer"),
        ("epochs: 1\nepochs: 2", "line 2: epochs is given twice"),
        ("epochs: [1", "not valid YAML"),
        ("- 1", "expected `key: value`"),
        ("epochs: {a: 1}", "line 1: epochs must be a word"),
        (f"? {NESTED_ANCHORS}\n: 1", "line 1: a key must be one word"),
        (f"actor_layers: {NESTED_ANCHORS}", "line 1: actor_layers must be a word"),
        ("version: 4", "only versions up to 3"),
    ],
)
def test_bad_yaml_names_the_cause(path, text, message):
    path.write_text(text)
    with pytest.raises(InputError, match=f"file.txt.*{message}"):
        read_agent_file(path)


@QUICK
@given(st.floats(1e-9, 1), st.lists(st.integers(1, 999), max_size=3), st.booleans(), st.booleans())
def test_dumped_yaml_reads_back(path, stepsize, layers, flag, inline):
    values = {"actor_stepsize": stepsize, "actor_layers": layers, "learn_noise_shape": flag}
    path.write_text(yaml.safe_dump(values, default_flow_style=inline))
    assert read_agent_file(path).values == values | {"actor_layers": tuple(layers)}


@QUICK
@given(st.lists(st.sampled_from([*"-#:[]{},\"'&*!?\n\t 1", "--", "epochs", "actor_layers: "])))
def test_no_text_crashes_the_readers(path, pieces):
    path.write_text("".join(pieces))
    with suppress(InputError):
        assert read_agent_file(path).values.keys() <= fields_of([AgentSettings]).keys()
    with suppress(InputError):
        assert from_words(["--arg_file", str(path)]).build(AgentSettings).epochs >= 1
