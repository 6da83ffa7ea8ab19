"""The `normc` command writes all of its output files or none, and never replaces a stream."""

import io
import json
import os
import resource
import signal
import stat
import subprocess

import numpy as np
import pytest
from cli_support import assert_close, rms_norm
from safetensors.numpy import load

RUN = ["run", "rms_norm", "x=x.npy", "--quiet"]


@pytest.fixture
def x(sh):
    """Larger than a pipe's buffer, so that writing the result to one blocks."""
    return sh.random("x.npy", (512, 1024))


@pytest.fixture
def start_blocked(sh, x):
    """Starts a run of three results, and returns once it is writing the first to a pipe.

    By then a.npy and b.npy are written under temporary names, and are not yet renamed.
    """
    (sh / "k.py").write_text("import normc\n@normc.rowwise\ndef f(x):\n    return x, x + 1, -x\n")
    processes = []

    def start(**options):
        outputs = ["-o", "/dev/stdout", "-o", "a.npy", "-o", "b.npy"]
        process = subprocess.Popen(
            [sh.command, "run", "k.py:f", "x=x.npy", *outputs],
            cwd=sh.folder,
            env=sh.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **options,
        )
        processes.append(process)
        assert process.stdout.read(1), process.stderr.read()
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


def test_a_file_is_replaced_whole_and_keeps_its_mode(sh, x):
    (sh / "y.npy").write_bytes(b"old")
    (sh / "y.npy").chmod(0o600)
    with open(sh / "y.npy", "rb") as reader:
        sh.succeeds(*RUN, "return_rstd=True", "-o", "y.npy", "-o", "r.npy", umask=0o027)
        assert reader.read() == b"old"
    assert_close(sh.load("y.npy"), rms_norm(x))
    assert stat.S_IMODE((sh / "y.npy").stat().st_mode) == 0o600
    assert stat.S_IMODE((sh / "r.npy").stat().st_mode) == 0o640
    assert sorted(os.listdir(sh.folder)) == ["k.py", "r.npy", "x.npy", "y.npy"]


COMPILE = "compile k.py:copy x=f32[?,8] --target sm_90"


@pytest.fixture
def manifest(sh):
    sh.random("t.npy", (2, 8))
    kernel = {"kernel": "k.py:copy", "signatures": [{"x": "t.npy"}]}
    text = json.dumps({"version": 1, "targets": ["sm_90"], "kernels": [kernel]})
    (sh / "m.json").write_text(text)


@pytest.mark.parametrize("link", [os.symlink, os.link, None])
@pytest.mark.parametrize(
    ("words", "name", "source"),
    [
        ("run rms_norm x=t.npy -o {}", "y.npy", "t.npy"),
        ("run k.py:copy x=t.npy -o {}", "y.npy", "k.py"),
        ("run k.py:number_programs ids=t.npy squares=i64[9] --grid 1 -o ids={}", "y.npy", "t.npy"),
        (COMPILE + " -o {}", "y.ptx", "k.py"),
        ("compile rms_norm x=t.npy -o {}", "y.ptx", "t.npy"),
        ("compile rms_norm x=f32[?,8] k.py:copy x=f32[?,8] --emit artifact -o {}", "y", "k.py"),
        ("build m.json -o {}", "y.normc", "m.json"),
        ("build m.json -o {}", "y.normc", "t.npy"),
        ("build m.json --depfile {}", "y.d", "m.json"),
        ("build m.json --depfile {}", "y.d", "k.py"),
    ],
)
def test_no_output_replaces_an_input(sh, manifest, link, words, name, source):
    if link:
        link(sh / source, sh / name)
    message = sh.fails(*words.format(name if link else f"./{source}").split())
    assert "would overwrite an input" in message or "must end in .npy" in message


def test_a_header_does_not_replace_an_input(sh):
    (sh / "y.h").symlink_to("k.py")
    assert "would overwrite an input" in sh.fails(*COMPILE.split(), "-o", "y.c")


def test_standard_output_may_not_be_an_input(sh):
    with open(sh / "k.py", "ab") as source:
        assert "would overwrite an input" in sh.fails(*COMPILE.split(), "-o", "-", stdout=source)


@pytest.mark.parametrize(
    "words",
    [
        "build m.json --depfile m.normc",
        "build m.json -o y.c --depfile ./y.h",
        "build m.json -o link.c",
        "build m.json -o a.npy --depfile b.npy",
        "build m.json -o /dev/stdout --depfile -",
        "run rms_norm x=t.npy return_rstd=True -o a.npy -o b.npy",
    ],
)
def test_no_output_replaces_another(sh, manifest, words):
    (sh / "link.h").symlink_to("link.c")
    (sh / "a.npy").write_text("old")
    os.link(sh / "a.npy", sh / "b.npy")
    assert "are one file" in sh.fails(*words.split())


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("run rms_norm x=t.npy -o {}", "y.npy"),
        ("run rms_norm x=t.npy return_rstd=True -o {0} -o {0}", "y.safetensors"),
        ("run k.py:number_programs ids=i64[9] squares=i64[9] --grid 1 -o ids={}", "y.npy"),
        (COMPILE + " -o {}", "y.ptx"),
        (COMPILE + " --emit artifact -o {}", "y.normc"),
        ("compile rms_norm x=f32[?,8] --target gfx942 --emit hsaco -o {}", "y.hsaco"),
        ("compile rms_norm x=f32[?,8] --target gfx942 -o {}", "y.ll"),
        ("build m.json -o {}", "y.normc"),
        ("build m.json --depfile {}", "y.d"),
    ],
)
def test_a_dash_gets_what_a_file_would(sh, manifest, words, name):
    piped = sh.succeeds(*words.format("-").split(), text=False).stdout
    sh.succeeds(*words.format(name).split())
    assert piped == (sh / name).read_bytes()
    assert not (sh / "-").exists()


def test_c_on_standard_output_holds_its_header(sh):
    piped = sh.succeeds(*COMPILE.split(), "--emit", "c", "-o", "-").stdout
    sh.succeeds(*COMPILE.split(), "-o", "kernels.c")
    source, header = ((sh / f"kernels.{end}").read_text() for end in "ch")
    assert piped == source.replace('#include "kernels.h"\n', header)


def test_a_link_is_written_through(sh, x):
    (sh / "link.npy").symlink_to("real.npy")
    sh.succeeds(*RUN, "-o", "link.npy")
    assert (sh / "link.npy").is_symlink()
    assert_close(sh.load("real.npy"), rms_norm(x))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("missing/y.npy", "there is no folder"),
        ("folder.npy", "it is a folder"),
        ("loop.npy", "symbolic links"),
        ("y.csv", "must end in .npy or .safetensors"),
        ("/dev/fd/77", "Bad file descriptor"),
    ],
)
def test_a_hopeless_output_is_refused_before_any_input_is_read(sh, output, cause):
    (sh / "folder.npy").mkdir()
    (sh / "loop.npy").symlink_to("loop.npy")
    message = sh.fails(*RUN, "-o", output)
    assert f"cannot write '{output}'" in message
    assert cause in message


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_is_not_replaced(sh, x):
    (sh / "y.npy").touch(0o444)
    assert "Permission denied" in sh.fails(*RUN, "-o", "y.npy")


@pytest.mark.parametrize("exists", [False, True])
def test_a_full_device_for_one_output_cancels_the_other(sh, x, exists):
    if exists:
        (sh / "y.npy").write_bytes(b"old")
    message = sh.fails(*RUN, "return_rstd=True", "-o", "y.npy", "-o", "/dev/full")
    assert "cannot write '/dev/full': No space left" in message


def test_a_write_that_fails_midway_leaves_the_old_file(sh, x):
    (sh / "y.npy").write_bytes(b"old")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    message = sh.fails(*RUN, "-o", "y.npy", preexec_fn=limit_file_size)
    assert "cannot write 'y.npy': File too large" in message


@pytest.mark.parametrize("exists", [False, True])
def test_a_failed_rename_undoes_the_one_before_it(sh, start_blocked, exists):
    if exists:
        (sh / "a.npy").write_bytes(b"old")
    before = sh.snapshot()
    process = start_blocked()
    (sh / "b.npy").mkdir()
    assert b"cannot write 'b.npy'" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    (sh / "b.npy").rmdir()
    assert sh.snapshot() == before


def test_termination_leaves_no_temporary_file(sh, start_blocked):
    before = sh.snapshot()
    process = start_blocked()
    assert sh.snapshot() != before
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    assert sh.snapshot() == before


def test_a_hangup_stays_ignored_as_under_nohup(sh, x, start_blocked):
    process = start_blocked(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    process.send_signal(signal.SIGHUP)
    process.communicate(timeout=60)
    assert process.returncode == 0
    np.testing.assert_array_equal(sh.load("b.npy"), -x)


def test_two_files_with_the_longest_names_are_replaced(sh, x):
    names = [f"{'y' * 250}{number}.npy" for number in range(2)]
    for name in names:
        (sh / name).write_bytes(b"old")
    sh.succeeds(*RUN, "return_rstd=True", "-o", names[0], "-o", names[1])
    assert_close(sh.load(names[0]), rms_norm(x))
    assert sorted(os.listdir(sh.folder)) == ["k.py", "x.npy", *names]


def test_a_closed_pipe_leaves_no_temporary_file(sh, start_blocked):
    before = sh.snapshot()
    process = start_blocked()
    process.stdout.close()
    assert process.wait(60) == -signal.SIGPIPE
    assert sh.snapshot() == before


def test_standard_output_gets_npy_for_one_result_and_safetensors_for_several(sh, x):
    piped = sh.succeeds(*RUN, "-o", "/dev/stdout", text=False).stdout
    assert_close(np.load(io.BytesIO(piped)), rms_norm(x))
    piped = sh.succeeds(*RUN, "return_rstd=True", "-o", "/dev/stdout", text=False).stdout
    assert_close(load(piped)["result0"], rms_norm(x))


def test_redirected_standard_output_is_written_where_it_stands(sh, x):
    with open(sh / "log", "w+b", buffering=0) as log:
        log.write(b"before")
        sh.succeeds(*RUN, "-o", "/dev/stdout", stdout=log)
        log.write(b"after")
    with open(sh / "log", "rb") as log:
        assert log.read(6) == b"before"
        assert_close(np.load(log), rms_norm(x))
        assert log.read() == b"after"


def test_a_named_pipe_is_written_and_not_replaced(sh):
    x = sh.random("x.npy", (2, 8))
    os.mkfifo(sh / "y.npy")
    with open(os.open(sh / "y.npy", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        sh.succeeds(*RUN, "-o", "y.npy")
        assert (sh / "y.npy").is_fifo()
        assert_close(np.load(io.BytesIO(pipe.read())), rms_norm(x))


def test_dev_null_discards_any_result(sh):
    sh.succeeds("run", "rms_norm", "x=bf16[2,8]", "return_rstd=True", "-o", os.devnull)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


def test_a_failure_to_print_is_an_error(sh):
    with open("/dev/full", "wb") as full:
        assert "standard output" in sh.fails("list", stdout=full)
