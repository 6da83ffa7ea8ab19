"""Files as editors and other programs save them give the same result as clean ones."""

import io
import itertools
import json
import re
import runpy

import numpy as np
import pytest

import normc

SOURCE = '''\
import normc
import normc.language as nl

EPS = 1e-6


@normc.jit
def scale(v, eps):
    return nl.rsqrt(nl.mean(v * v) + eps)


@normc.rowwise
def f(x, eps=2 * EPS):
    """Scales a row."""
    wide = nl.widen(x)
    if eps is not None:
        wide = wide * scale(wide, eps)
    return wide.to(x.dtype)
'''
MANIFEST = json.dumps(
    {
        "version": 1,
        "targets": ["sm_90"],
        "kernels": [{"kernel": "k.py:f", "signatures": [{"x": "f32[?,8]"}]}],
    },
    indent=4,
)

ANY_TEXT = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace("    ", "\t"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "no final newline": lambda text: text.rstrip(),
    "blanks at the end": lambda text: text + "\n\n   ",
}
SOURCES = ANY_TEXT | {
    "continuations": lambda text: text.replace(" * ", " * \\\n ").replace(" as ", " \\\n as "),
    "continuations with CRLF": lambda text: text.replace(" = ", " = \\\n").replace("\n", "\r\n"),
    "names": lambda text: (
        text.replace("wide ", "größe ")
        .replace("wide,", "größe,")
        .replace("wide.", "größe.")
        .replace("scale", "比例")
    ),
    "comments": lambda text: text.replace("\n", "  # ½ 'é\" ( \\\n# 注\n"),
    "a comment in a default": lambda text: text.replace("2 * EPS", "2 *  # twice\n EPS  # it\n"),
    "docstrings": lambda text: (
        '"""é\n@normc.jit\ndef g(:\n"""\n'
        + text.replace("(v, eps):\n", "(v, eps):\n    r'''\\'''\n# (\n'''\n")
    ),
    "form feeds": lambda text: text.replace("\n\n\n", "\n\f\n"),
    "a header": lambda text: "#!/usr/bin/env python\n# -*- coding: utf-8 -*-\n" + text,
}
MANIFESTS = ANY_TEXT | {
    "comments": lambda text: "/* ½ */" + text.replace("\n", " // 注\r\n") + "// é",
    "escapes": lambda text: text.replace("k.py", r".\/\u006b.py"),
}
FOLDERS = ["a b", "größe 比例", "a:b=c,d", "it's \"* $x #1 \\", "a\nb", "latin-\udce9"]


@pytest.fixture
def sh(sh):
    (sh / "k.py").write_text(SOURCE)
    (sh / "m.json").write_text(MANIFEST)
    return sh


def build(sh, manifest="m.json"):
    """The artifact has the code, the signature and the docstring."""
    sh.succeeds("build", manifest, "--quiet", "-o", "out.normc")
    return (sh / "out.normc").read_bytes()


@pytest.mark.parametrize("change", SOURCES)
def test_a_source_builds_the_same_artifact(sh, change):
    clean = build(sh)
    (sh / "k.py").write_bytes(SOURCES[change](SOURCE).encode())
    assert (sh / "k.py").read_bytes() != SOURCE.encode()
    assert build(sh) == clean


@pytest.mark.parametrize("change", SOURCES)
def test_the_decorators_give_the_same_values(tmp_path, change):
    (tmp_path / "k.py").write_bytes(SOURCES[change](SOURCE).encode())
    x = np.arange(8, dtype=np.float32)[None]
    assert np.array_equal(runpy.run_path(str(tmp_path / "k.py"))["f"](x), normc.parse(SOURCE).f(x))


@pytest.mark.parametrize("change", MANIFESTS)
def test_a_manifest_builds_the_same_artifact(sh, change):
    clean = build(sh)
    (sh / "m.json").write_bytes(MANIFESTS[change](MANIFEST + "\n").encode())
    assert build(sh) == clean


def test_latin_1_does_no_harm_in_comments_and_docstrings(sh):
    text = "# coding: latin-1\n" + SOURCE.replace("Scales", "Größe").replace("(x)\n", "(x)  # é\n")
    (sh / "k.py").write_bytes(text.encode("latin-1"))
    x = np.ones((1, 8), np.float32)
    kernel = normc.load(sh / "k.py").f
    assert np.array_equal(kernel(x), normc.parse(SOURCE).f(x))
    assert kernel.__doc__.endswith("e a row.")


@pytest.mark.parametrize(
    "text", ["def f(x, größe): return x", "def f(x, mode): return x + (mode == 'größe')"]
)
def test_latin_1_is_refused_where_it_would_be_misread(tmp_path, text):
    (tmp_path / "k.py").write_bytes(f"import normc\n@normc.rowwise\n{text}\n".encode("latin-1"))
    with pytest.raises(normc.CompileError, match=r"k.py:3:\d+: error: .* save the file as UTF-8"):
        normc.load(tmp_path / "k.py").f(np.ones((1, 2), np.float32), "größe")


@pytest.mark.parametrize("name", ["k.py", "m.json"])
def test_utf_16_is_refused_by_name(sh, name):
    (sh / name).write_text((sh / name).read_text(), encoding="utf-16")
    assert "UTF-16, save it as UTF-8" in sh.fails("build", "m.json")


@pytest.mark.parametrize("space", "\u00a0\u200b\u3000\ufeff")
def test_a_space_that_only_looks_like_one_is_named(space):
    with pytest.raises(normc.CompileError, match=r":15:11: error: this is a no-break or invisible"):
        normc.parse(SOURCE.replace("wide = nl", f"wide ={space}nl"))


@pytest.mark.parametrize(
    "literal", [r"'gr\u00f6\xdfe'", r"'\U0001F600\101\7'", r"'\a\b\f\r\v\t\n\\\''", r"r'\x41'"]
)
def test_a_string_has_pythons_escapes(literal):
    kernel = normc.parse(
        f"import normc\n@normc.rowwise\ndef f(x, mode):\n    return x + (mode == {literal})\n"
    ).f
    assert kernel(np.zeros((1, 2), np.float32), eval(literal)).tolist() == [[1, 1]]


@pytest.mark.parametrize("folder", FOLDERS)
def test_any_folder_holds_sources_tensors_and_the_cache(sh, folder):
    clean, x = build(sh), sh.random("x.npy", (2, 8))
    (sh / folder).mkdir()
    for name in ("k.py", "m.json", "x.npy"):
        (sh / name).rename(sh / folder / name)
    assert build(sh, f"{folder}/m.json") == clean

    sh.env["NORMC_CACHE_DIR"] = str(sh / folder / "cache")
    call = [f"{folder}/k.py:f", f"x={folder}/x.npy", "-o", f"{folder}/y.npy", "--target=sim:sm_90"]
    sh.succeeds("run", *call)
    assert "cache" in sh.succeeds("run", *call).stderr
    np.testing.assert_allclose(sh.load(f"{folder}/y.npy"), normc.parse(SOURCE).f(x), rtol=1e-5)


def test_no_name_reaches_ptx_or_a_cache_path(sh, cache_dir):
    (sh / '"\n.entry.py').write_text(SOURCE.replace("f(x, eps=2 * EPS)", "é(x, tag, eps=EPS)"))
    call = ['"\n.entry.py:é', "x=f32[2,8]", "tag='../../\n.entry'"]
    ptx = sh.succeeds("compile", *call, "--target=sm_90").stdout
    assert ptx.isascii()
    assert re.findall(r"\.entry.*", ptx) == [".entry normc___("]
    sh.succeeds("run", *call, "-o", "y.npy")
    names = [path.name for path in cache_dir.rglob("*")]
    assert names
    assert all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in names)


def test_a_header_renames_the_keywords_of_cpp(sh):
    words = ["not_eq", "static_cast", "co_await", "decltype", "thread_local"]
    (sh / "k.py").write_text(SOURCE.replace("f(x, ", f"f(x, {'=1, '.join(words)}=1, "))
    sh.succeeds("build", "m.json", "-o", "out.c")
    declared = re.findall(r"int64_t (\w+)", (sh / "out.h").read_text())
    assert declared == [f"arg{i + 1}" for i in range(len(words))]


def test_a_docstring_sends_no_command_to_the_terminal(sh):
    (sh / "k.py").write_text(SOURCE.replace("Scales", "\x1b[2J\\x1b[2J"))
    assert "?[2J?[2J a row." in sh.succeeds("list", "k.py").stdout


def test_a_depfile_escapes_a_space_and_refuses_a_line_break(sh):
    for name in ("a b.json", "a\nb.json"):
        (sh / name).write_text(MANIFEST)
    sh.succeeds("build", "a b.json", "--depfile", "rule.d")
    assert r"/a\ b.json " in (sh / "rule.d").read_text()
    assert "has a line break" in sh.fails("build", "a\nb.json", "--depfile", "rule.d", "--quiet")


@pytest.mark.parametrize(
    ("version", "byte_order", "order"), [*itertools.product([1, 2, 3], "<>", "CF")]
)
def test_npy_versions_byte_orders_and_axis_orders_combine(sh, version, byte_order, order):
    values, file = sh.rng.standard_normal((2, 3, 8)).astype("f4"), io.BytesIO()
    np.lib.format.write_array(file, values.astype(f"{byte_order}f4", order), (version, 0))
    (sh / "x.npy").write_bytes(file.getvalue())
    (sh / "k.py").write_text("import normc\n@normc.rowwise\ndef f(x): return x\n")
    sh.succeeds("run", "k.py:f", "x=x.npy", "-o", "y.npy")
    assert np.array_equal(sh.load("y.npy"), values)


@pytest.mark.parametrize("spelling", [".5", "+.5", "5e-1", "0.50"])
def test_a_fraction_needs_no_leading_zero(sh, spelling):
    (sh / "k.py").write_text("import normc\n@normc.rowwise\ndef f(x, a): return x + a\n")
    sh.succeeds("run", "k.py:f", "x=f32[1,2]", f"a={spelling}", "-o", "y.npy")
    assert sh.load("y.npy").tolist() == [[0.5, 0.5]]
