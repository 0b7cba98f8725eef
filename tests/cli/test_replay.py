import json
import subprocess

import pytest
from snapshot_maker import MIB

from snugalloc import _layout
from snugalloc.snapshots.replay import ReplayError, replay

ALLOCATORS = ["snug", "expandable", "default"]
PINNED = f"a 0 {600 * MIB} 0\nf 0\na 1 {100 * MIB} 0\na 2 {700 * MIB} 0\n"


@pytest.fixture
def play(tmp_path):
    def play(text, allocator, *arguments, **options):
        (tmp_path / "trace.txt").write_text(text)
        return replay(tmp_path / "trace.txt", allocator, list(map(str, arguments)), **options)

    return play


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_smallest_card_fits_and_one_step_less_does_not(play, allocator):
    result = play(PINNED, allocator, "--card", "smallest")
    (smallest,) = result["runs"]
    assert result["live_bytes"] == 800 * MIB
    assert smallest["fits"]
    assert smallest["card_bytes"] == (1300 if allocator == "default" else 800) * MIB
    (less,) = play(PINNED, allocator, "--card", smallest["card_bytes"] - 2 * MIB)["runs"]
    assert (less["fits"], less["ops_done"]) == (False, 3)


def test_driver_work_is_charged_to_its_step(play):
    step = f"a 0 {30 * MIB} 0\nf 0\nm 0\n"
    (run,) = play(step * 2 + "e 0\ns 0\nm 0\n", "default", "--card", "roomy")["runs"]
    assert [(s["mapping_calls"], s["driver_us"]) for s in run["steps"]] == [
        (1, 69),
        (0, 0),
        (1, 57),
    ]
    assert (run["driver_us"], run["reserved_bytes"], run["device_syncs"]) == (126, 30 * MIB, 0)


@pytest.mark.parametrize("allocator", ["snug", "default"])
def test_a_lagging_device_holds_back_recorded_blocks(play, allocator):
    text = f"a 0 {64 * MIB} 0\nr 0 99\nf 0\n" * 10
    (keeping_up,) = play(text, allocator, "--card", "roomy")["runs"]
    (lagging,) = play(text, allocator, "--card", "roomy", "--lag", 100)["runs"]
    assert keeping_up["reserved_bytes"] <= 128 * MIB
    assert lagging["reserved_bytes"] >= 640 * MIB


def test_the_spill_budget_is_enough_and_no_larger_than_needed(play):
    (run,) = play(PINNED, "snug", "--card", 760 * MIB, "--spill-needed")["runs"]
    budget = run["spill_needed_bytes"]
    (enough,) = play(PINNED, "snug", "--card", 760 * MIB, options=f"spill:{budget}")["runs"]
    (less,) = play(PINNED, "snug", "--card", 760 * MIB, options=f"spill:{budget - 2 * MIB}")["runs"]
    assert (run["fits"], enough["fits"], less["fits"]) == (False, True, False)
    assert enough["spilled_bytes"] == 700 * MIB


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_map_and_the_timeline_account_for_every_byte(play, allocator):
    (run,) = play(PINNED, allocator, "--card", "roomy", "--map", "--timeline", 2)["runs"]
    placed = {1: 0, 2: 0}
    for memory in run["map"]:
        for offset, length, allocation in memory["blocks"]:
            assert offset + length <= memory["bytes"]
            placed[allocation] += length
    assert placed == {1: 100 * MIB, 2: 700 * MIB}
    assert sum(memory["bytes"] for memory in run["map"]) == run["reserved_bytes"]
    assert run["timeline"][1:] == [run["reserved_bytes"]]


@pytest.mark.simulator
def test_the_plugin_replays_as_the_allocator_alone_does(play, run, tmp_path):
    arguments = "--card", "smallest", "--time", "3"
    alone = play(PINNED, "snug", *arguments)
    program = _layout.BIN / "snug_replay_torch"
    done = run(program, tmp_path / "trace.txt", *arguments, env={"LD_PRELOAD": str(_layout.PLUGIN)})
    through_torch = json.loads(done.stdout)
    assert through_torch["runs"] == alone["runs"]
    assert min(through_torch["ns_per_pair"], alone["ns_per_pair"]) > 0


def test_blank_lines_carriage_returns_and_any_ids_are_read(play):
    text = f"\r\n a  {2**64 - 1}\t1 {2**63}\r\n\nf {2**64 - 1}\r\na 5 0 0\nr 5 3\nf 5\na 5 513 0"
    assert play(text, "snug", "--card", "tight")["live_bytes"] == 1024


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a 0 1 0", "the block is live"),
        ("f 1", "not live"),
        ("r 1 0", "not live"),
        ("a 1 -1 0", "expected an unsigned"),
        ("a 1 1", "expected an unsigned"),
        ("f 0 0", "too many fields"),
        ("x 0", "unknown operation"),
        (f"a 1 {2**64 - 1} 0", "more than 2"),
    ],
)
def test_a_bad_line_is_named(play, line, cause):
    with pytest.raises(ReplayError, match=f"line 2: .*{cause}"):
        play(f"a 0 1 0\n{line}\n", "snug")


def test_the_program_finds_the_simulator_by_itself(tmp_path):
    (tmp_path / "trace.txt").write_text(PINNED)
    command = [_layout.BIN / "snug_replay", tmp_path / "trace.txt", "--card", "tight"]
    assert json.loads(subprocess.check_output(command, env={}))["runs"][0]["fits"]
