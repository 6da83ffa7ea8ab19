"""The disk cache. A process also keeps its variants in memory, so each step needs a new one."""

import os

import pytest
from harness import CHECK_IN_CHILD, run_python


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_second_process_compiles_nothing(backend):
    script = CHECK_IN_CHILD, "check(); check(rows=9); report()"
    assert run_python(*script, NORMC_TARGET=backend.target) == "1 0"
    assert run_python(*script, NORMC_TARGET=backend.target) == "0 1"


def test_a_second_process_compiles_only_what_was_edited():
    script = """
        import numpy as np
        import normc

        FACTOR = {factor}

        @normc.jit
        def helper(v):
            return v {operator} FACTOR

        @normc.rowwise
        def kernel(x):
            return helper(x)

        print(kernel(np.ones(4))[0], normc.stats().compiles)
    """
    assert run_python(script.format(factor=3.0, operator="*")) == "3.0 1"
    assert run_python(script.format(factor=5.0, operator="*")) == "5.0 1"
    assert run_python(script.format(factor=5.0, operator="+")) == "6.0 1"
    assert run_python(script.format(factor=3.0, operator="*")) == "3.0 0"


def test_a_damaged_entry_is_compiled_again_and_replaced(backend):
    script = """
        import os, pathlib

        def launch_in_new_process():
            if os.fork() == 0:
                check()
                report()
                os._exit(0)
            assert os.wait()[1] == 0

        def flip(data, index):
            return data[:index] + bytes([data[index] ^ 4]) + data[index + 1 :]

        launch_in_new_process()
        (entry,) = pathlib.Path(os.environ["NORMC_CACHE_DIR"]).iterdir()
        good = entry.read_bytes()
        middle, last = len(good) // 2, len(good) - 1
        for bad in [b"", good[:middle], flip(good, 0), flip(good, middle), flip(good, last)]:
            entry.write_bytes(bad)
            launch_in_new_process()
            launch_in_new_process()
    """
    counts = run_python(CHECK_IN_CHILD, script, NORMC_TARGET=backend.target).splitlines()
    assert counts == ["1 0", *["1 0", "0 1"] * 5]


def test_a_writer_killed_midway_leaves_no_entry():
    script = """
        import os, resource, signal

        if os.fork() == 0:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            check()
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGXFSZ
        check()
        report()
    """
    assert run_python(CHECK_IN_CHILD, script) == "1 0"


def test_many_processes_fill_one_empty_cache():
    script = """
        import multiprocessing

        def work(first):
            for variant in range(8):
                check(width=8 + 8 * ((first + variant) % 8))

        fork = multiprocessing.get_context("fork")
        children = [fork.Process(target=work, args=(i,)) for i in range(16)]
        for child in children:
            child.start()
        for child in children:
            child.join()
        assert [child.exitcode for child in children] == [0] * 16
        work(0)
        report()
    """
    assert run_python(CHECK_IN_CHILD, script) == "0 8"


COUNT_WARNINGS = """
    import warnings

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for width in (8, 16, 8):
            check(width)
    assert all(w.category is RuntimeWarning and "cache" in str(w.message) for w in caught)
    print(len(caught), end=" ")
    report()
"""
# Unlike permissions, this limit binds root as well.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"


@pytest.mark.parametrize("home", [None, os.devnull])
def test_without_a_home_folder_there_is_one_warning(home):
    environment = {"NORMC_CACHE_DIR": None, "XDG_CACHE_HOME": None, "HOME": home}
    assert run_python(CHECK_IN_CHILD, COUNT_WARNINGS, **environment) == "1 2 0"


def test_on_a_full_disk_there_is_one_warning(cache_dir):
    assert run_python(CHECK_IN_CHILD, FULL_DISK, COUNT_WARNINGS) == "1 2 0"
    assert not entries(cache_dir)


def test_a_read_only_cache_still_hits(cache_dir):
    run_python(CHECK_IN_CHILD, "check(8)")
    paths = [cache_dir, *cache_dir.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        assert run_python(CHECK_IN_CHILD, FULL_DISK, COUNT_WARNINGS) == "1 1 1"
    finally:
        for path in paths:
            path.chmod(0o755)


def test_a_filter_can_make_the_warning_an_error():
    script = """
        import warnings

        warnings.simplefilter("error")
        try:
            check()
        except RuntimeWarning:
            check()
            report()
    """
    assert run_python(CHECK_IN_CHILD, FULL_DISK, script) == "1 0"


def test_the_default_folder_follows_xdg(tmp_path):
    run_python(CHECK_IN_CHILD, "check()", NORMC_CACHE_DIR=None, XDG_CACHE_HOME=tmp_path)
    assert entries(tmp_path / "normc")


def test_the_environment_sets_the_capacity(cache_dir):
    assert run_python(CHECK_IN_CHILD, "check(); report()", NORMC_CACHE_MB=0) == "1 0"
    assert not entries(cache_dir)
    warning = COUNT_WARNINGS.replace('"cache"', '"NORMC_CACHE_MB"')
    assert run_python(CHECK_IN_CHILD, warning, NORMC_CACHE_MB="1G") == "1 2 0"
