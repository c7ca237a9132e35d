"""Real processes that are killed, run out of space, share a cache or have no network."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

import biaslens

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and resource limits")

# Sends itself a signal at the given call of a function, as if the user had at that moment.
STOPPED = """
import os, signal, sys
from pkgutil import resolve_name
from biaslens.app.cli import main

# A job that a shell starts in the background inherits an ignored SIGINT, which one at a terminal does not.
signal.signal(signal.SIGINT, signal.default_int_handler)
module, name, stop_at, number = sys.argv[1:5]
owner, calls = resolve_name(module), []
original = getattr(owner, name)

def counted(*arguments, **options):
    calls.append(None)
    if len(calls) == int(stop_at):
        os.kill(os.getpid(), int(number))
    return original(*arguments, **options)

setattr(owner, name, counted)
sys.exit(main(sys.argv[5:]))
"""


def start(*arguments, prefix=("-m", "biaslens"), env=None, **options):
    command = [sys.executable, *map(str, (*prefix, *arguments))]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {}), **options
    )


def finish(process):
    err = process.communicate(timeout=600)[1]
    assert "Traceback" not in err
    return process.returncode, err


@pytest.fixture
def earlier(pool, tmp_path):
    """A run, and the arguments of a scan that would replace it with a different one."""
    run = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings, out=tmp_path / "run")
    return run, (*pool.arguments(run.path), "--overwrite")


def assert_whole(run):
    assert biaslens.load(run.path).audit == run.audit
    assert (run.path / "report.html").read_text() == run.report()


@pytest.mark.parametrize(("write", "number"), [*((write, signal.SIGKILL) for write in range(1, 6)), (3, signal.SIGINT)])
def test_a_stop_at_any_write_leaves_the_earlier_run_whole(earlier, write, number):
    run, arguments = earlier
    status, _ = finish(start(*arguments, prefix=("-c", STOPPED, "os", "replace", write, int(number))))
    assert status == (130 if number == signal.SIGINT else -signal.SIGKILL)
    assert_whole(run)


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(earlier, cli):
    run, arguments = earlier
    (run.path / "notes.txt").write_text("mine")
    status, _, err = cli(*arguments[:-1])
    assert (status, "--overwrite" in err) == (2, True)
    assert_whole(run)
    assert cli(*arguments)[0] == 0
    assert biaslens.load(run.path).audit.provenance.model == "scores.csv"
    assert (len(list(run.path.glob("data-*"))), (run.path / "notes.txt").read_text()) == (1, "mine")


def test_a_full_disk_leaves_the_earlier_run_whole(earlier):
    import resource

    run, arguments = earlier
    status, err = finish(
        start(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    )
    assert (status, "cannot be written" in err) == (2, True)
    assert not list(run.path.rglob("*.tmp"))
    assert_whole(run)


@pytest.fixture
def private_review(pool, tmp_path):
    run = biaslens.scan(pool.images, **pool.given, private=True, out=tmp_path / "run")
    return run.path, ("review", run.path, "s1", "--dismiss", "--reason", "known")


def reviews_in(folder):
    """In what is shared, and in the full findings."""
    return len(json.loads((folder / "audit.json").read_text())["reviews"]), len(biaslens.load(folder).audit.reviews)


@pytest.mark.parametrize(("write", "reviews"), [(2, 0), (3, 0), (4, 1), (5, 1)])
def test_a_kill_never_splits_a_private_run_and_its_leftovers_go(private_review, write, reviews):
    folder, arguments = private_review
    files = set(folder.rglob("*"))
    status, _ = finish(start(*arguments, prefix=("-c", STOPPED, "os", "replace", write, int(signal.SIGKILL))))
    assert status == -signal.SIGKILL and set(folder.rglob("*")) > files
    assert reviews_in(folder) == (reviews, reviews)
    biaslens.load(folder).report()
    assert set(folder.rglob("*")) == files and reviews_in(folder) == (reviews, reviews)


def test_a_full_disk_leaves_a_private_run_unchanged(private_review):
    import resource

    folder, arguments = private_review
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    room = 1000 + max(path.stat().st_size for path in folder.rglob("*.json"))  # for those, and not for the report
    status, err = finish(start(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))))
    assert (status, "unchanged" in err) == (2, True)
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_a_restarted_scan_embeds_only_the_rest_and_two_scans_share_a_cache(pool, tiny_encoder, tmp_path):
    def scan(out, cache, **options):
        arguments = "scan", pool.images, "--scores", pool.scores, "--encoder", tiny_encoder, "--out", tmp_path / out
        return start(*arguments, env={"BIASLENS_CACHE": str(tmp_path / cache)}, **options)

    third_batch = "biaslens.embeddings.cache:CachedEncoder", "embed_images", 3
    finish(scan("a", "first", prefix=("-c", STOPPED, *third_batch, int(signal.SIGKILL))))
    assert "Embedded 36 images; 64 came from the cache" in finish(scan("a", "first"))[1]
    together = [scan(out, "second") for out in "bc"]
    assert [(status, "Warning" in err) for status, err in map(finish, together)] == [(0, False)] * 2
    assert len({frozenset(biaslens.load(tmp_path / out).slices[0].members) for out in "abc"}) == 1


@pytest.fixture
def no_network():
    """A hub address on loopback that refuses every connection."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{unused.getsockname()[1]}"}


def test_without_a_network_a_missing_model_is_named(pool, no_network, tmp_path):
    status, err = finish(
        start("scan", pool.images, "--model", "some/classifier", "--out", tmp_path / "run", env=no_network)
    )
    assert (status, 'The model "some/classifier" cannot be loaded' in err) == (2, True)


@pytest.mark.hub
def test_without_a_network_a_cached_model_works(siglip, pool, no_network, tmp_path):
    run = biaslens.scan(pool.images, **pool.given, out=tmp_path / "run")
    run.search("a photo")  # whatever this path needs is downloaded now
    status, err = finish(start("search", run.path, "a dark photo", env=no_network))
    assert status == 0, err
