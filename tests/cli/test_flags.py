"""Flags mean the same wherever they stand."""

import pytest

from support import manifests
from support.commands import tessgen
from tessgen.cli import options

FLAGS = ["--channel-order 2 1 0", "--mean 1 -2.5 3e1", "--std 58", "--chan 2 1 0", "--std=58", "--target a65"]
COMMANDS = [
    *(f"{name} net.json{kernel}" for name in ("show", "explain", "verify", "bench") for kernel in ("", " k")),
    "build net.json",
    "run net.json pre a.npy b.npy -oout.bin",
]


class ParsedError(Exception):
    """Stops a command where it would read its SPEC."""


@pytest.mark.parametrize("command", COMMANDS)
def test_flags_stand_anywhere(command, monkeypatch):
    def stop(arguments):
        raise ParsedError(vars(arguments))

    def parsed(*words):
        with pytest.raises(ParsedError) as stopped:
            tessgen(*words)
        return stopped.value.args[0]

    monkeypatch.setattr(options, "read_inputs", stop)
    words = command.split()
    for flags in map(str.split, [*FLAGS, " ".join(FLAGS)]):
        expected = parsed(*words, *flags)
        assert expected != parsed(*words)
        for place in range(1, len(words)):
            assert parsed(*words[:place], *flags, *words[place:]) == expected
    assert (expected["mean"], expected["std"], expected["channel_order"]) == ([1, -2.5, 30], [58], [2, 1, 0])


def test_a_spec_may_be_named_like_a_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifests.written(tmp_path, manifests.detector(), "5")
    assert tessgen("explain", "--std", 258, "./5") == tessgen("explain", "--std", 258, "--", 5) == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build --mean 1,2,3 net.json", "invalid float value: '1,2,3'"),
        ("build --channel-order 2 1.5 0 net.json", "invalid int value: '1.5'"),
        ("build net.json --std", "expected at least one argument"),
        ("build net.json --std 1 2x", "unrecognized arguments: 2x"),
    ],
)
def test_a_wrong_number_is_named(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        tessgen(*line.split())
    assert message in capsys.readouterr().err
