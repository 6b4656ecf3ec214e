"""Whatever happens during a save, the previous file stays whole."""

import errno
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gradten as gt
from gradten._checkpoints import container

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")

# It stops after its first tensor, until it is told to go on.
PAUSED_SAVE = """
import sys, gradten as gt
from gradten._checkpoints import container

def chunks(array, real=container._chunks):
    yield from real(array)
    print(flush=True)
    sys.stdin.readline()

container._chunks = chunks
gt.save({"x": gt.full((100_000,), 2.0), "y": gt.ones(9)}, sys.argv[1])
"""


@pytest.fixture
def path(tmp_path):
    gt.save({"x": gt.ones(1)}, tmp_path / "x.safetensors")
    return tmp_path / "x.safetensors"


def _untouched(path):
    return gt.load(path)["x"].tolist() == [1] and list(path.parent.iterdir()) == [path]


def _paused_save(path):
    command = [sys.executable, "-c", PAUSED_SAVE, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def test_a_kill_leaves_the_old_file_and_the_next_save_clears_up(path):
    with _paused_save(path) as process:
        process.kill()
    (draft,) = set(path.parent.iterdir()) - {path}
    assert draft.stat().st_size > 300_000
    assert gt.load(path)["x"].tolist() == [1]
    with pytest.raises(gt.CheckpointError, match="truncated"):
        gt.load(draft)
    gt.save({"x": gt.ones(1)}, path)
    assert _untouched(path)


def test_a_save_leaves_another_that_is_under_way_alone(path):
    with _paused_save(path) as process:
        gt.save({"z": gt.ones(1)}, path)
        assert list(gt.load(path)) == ["z"]
        process.communicate()
    assert (process.returncode, list(gt.load(path))) == (0, ["x", "y"])


@posix
def test_readers_see_whole_files_while_threads_save(path):
    def turn(number):
        gt.save({"x": gt.full((20_000,), number)}, path)
        return len(set(gt.load(path)["x"].tolist()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(turn, range(40))) == {1}
    assert list(path.parent.iterdir()) == [path]


@posix
@pytest.mark.parametrize("size", [500, 100_000])
def test_a_disk_that_takes_no_more(path, size):
    """The system refuses the write itself: at the flush of a small file, or midway."""
    script = f"""
import resource, sys, gradten as gt
x = gt.ones({size})
gt.save
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
gt.save({{"x": x}}, sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-Bc", script, path], capture_output=True, text=True)
    cause = os.strerror(errno.EFBIG)
    assert done.stderr.endswith(f"CheckpointError: save: {cause}\n  file  {path}\n")
    assert _untouched(path)


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_disk_that_reports_late_that_it_is_full(path, step, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, step, full)
    with pytest.raises(OSError, match="No space left") as caught:
        gt.save({"x": gt.zeros(5)}, path)
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(path))
    assert _untouched(path)


def test_an_interrupt(path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(container, "_chunks", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gt.save({"x": gt.zeros(5)}, path)
    assert _untouched(path)


@posix
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(path):
    other = path.with_name("other")
    other.touch()
    assert path.stat().st_mode == other.stat().st_mode
    path.chmod(0o640)
    gt.save({}, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_read_only_file_is_not_replaced(path, monkeypatch):
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # As for root.
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(gt.CheckpointError, match="Permission denied"):
        gt.save({}, path)
    assert _untouched(path)


@posix
def test_a_link_is_followed_and_stays(path):
    for name, target in (("latest", path), ("dangling", path.with_name("new"))):
        link = path.with_name(name)
        link.symlink_to(target.name)
        gt.save({name: gt.ones(1)}, link)
        assert (link.is_symlink(), list(gt.load(target))) == (True, [name])


@posix
@pytest.mark.parametrize("name", ["n" * 255, "🙂" * 63, "a [b]*.c"])
def test_any_name_that_the_system_takes(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    gt.save({}, name)
    assert os.listdir() == [name]
