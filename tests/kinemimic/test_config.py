from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from env.settings import EpisodeSettings, PhysicsSettings
from env.spec import InputError
from kinemimic.agent_file import read_agent_file
from kinemimic.config import Arguments, read_arg_file
from learning.settings import AgentSettings, RunSettings

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
KEYS = st.text("abc_", min_size=1, max_size=5)
WORDS = st.lists(st.sampled_from(["1", "-0.5", "a/b.txt", "true", "1e-4", "é"]), max_size=3)
GAPS = st.sampled_from([" ", "\t", "\n", "\r\n", "\n\n  ", " # note --x 1\n", "\n#--y 2\r\n"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("config") / "file.txt"


def from_file(path, text, *words):
    path.write_bytes(text.encode())
    return Arguments.from_command_line(["--arg_file", str(path), *words])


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


def test_a_misspelt_key_gets_a_suggestion(path):
    with pytest.raises(InputError, match=r"line 1: --batch-sise .* did you mean batch_size\?"):
        from_file(path, "--batch-sise 4").reject_unknown({"arg_file", *AgentSettings.model_fields})


def test_yaml_as_people_write_it(path):
    text = "\ufeffActor_Stepsize: 1e-4\r\nactor_layers: [8,\t4]\r\n\r\ntarget_kl: None # off\r\n"
    path.write_bytes(text.encode())
    expected = {"actor_stepsize": 1e-4, "actor_layers": (8, 4), "target_kl": None}
    assert read_agent_file(path) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs: 1\ndiscont: 0.9", "line 2: discont .* did you mean discount"),
        ("epochs: many", "epochs: .*integer"),
        ("epochs: 1\nepochs: 2", "line 2: epochs is given twice"),
        ("epochs: [1", "not valid YAML"),
        ("- 1", "expected `key: value`"),
        ("version: 3", "only versions up to 2"),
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
    assert read_agent_file(path) == values | {"actor_layers": tuple(layers)}


@QUICK
@given(st.lists(st.sampled_from([*"-#:[]{},\"'&*!?\n\t 1", "--", "epochs", "actor_layers: "])))
def test_no_text_crashes_the_readers(path, pieces):
    path.write_text("".join(pieces))
    with suppress(InputError):
        assert read_agent_file(path).keys() <= AgentSettings.model_fields.keys()
    with suppress(InputError):
        assert Arguments(read_arg_file(path)).build(AgentSettings).epochs >= 1
