"""Loading a file means what importing it means, or is refused at the line that is in the way."""

import runpy

import numpy as np
import pytest

import normc

HEAD = "import math, sys\nimport normc\nimport normc.language as nl\nYES = bool(sys.argv)\n"
X = np.random.default_rng(0).uniform(1, 2, (2, 4)).astype(np.float32)


def kernel(name="k", value="x * A", parameters="x", indent=""):
    lines = ["@normc.rowwise", f"def {name}({parameters}):", f"    return {value}"]
    return "".join(f"{indent}{line}\n" for line in lines)


K, TWICE, THRICE = kernel(), kernel("k", "x * 2"), kernel("newer", "x * 3")
CALLS = kernel("k", "f(x * 2.5)")

AS_IMPORTED = {
    "a later value": f"A = 1\n{K}A = 2",
    "a swap": f"A, B = 1, 2\nA, B = B, A\n{K}",
    "another kernel": f"{TWICE}{THRICE}k = newer",
    "swapped kernels": f"{TWICE}{THRICE}k, newer = newer, k",
    "an old kernel": f"{TWICE}old = k\n{kernel('k', 'old(x) + 1')}",
    "a redefinition": TWICE + kernel("k", "x * 3"),
    "a later helper": kernel("f", "x * 2") + CALLS + kernel("f", "x * 3"),
    "a default": f"A = 1\n{kernel('f', 'x * a * A', 'x, a=A * 2')}A = 5\n{CALLS}",
    "a helper as a default": THRICE
    + kernel("f", "g(x)", "x, g=newer")
    + kernel("newer", "x")
    + CALLS,
    "a tuple as a default": f"A = 1\n{kernel('f', 'x * a[1][0]', 'x, a=(0, (A,))')}A = 5\n{CALLS}",
    "math's names": f"pi = 1.0\nfrom math import *\n{kernel('k', 'x * pi')}",
    "a star before": f"from os.path import *\nA = 2\n{K}",
    "a script's part": f"A = 2\n{K}if __name__ == '__main__':\n    A = k = 3\nelse:\n    A = 4",
    "a constant condition": f"if False: A = 1\nelif True: A = 2\nelse: A = 3\n{K}",
    "one function in two places": "try:\n    from normc.language.math import rint as f\n"
    f"except ImportError:\n    from normc.language import rint as f\n{CALLS}",
    "an optional import": "nl = None\ntry: import normc.language as nl\n"
    f"except ImportError: nl = None\n{kernel('k', 'nl.exp(x)')}",
    "a kernel or None": f"if YES:\n{kernel('k', 'x * 2', indent='  ')}else:\n  k = None",
    "an import after a statement": f"from normc.language import exp as f\n"
    f"print(); from normc.language import log as f\n{CALLS}",
    "a decorator's other name": "jit = normc.rowwise\n@jit\ndef k(x): return x * 2",
    "a decorator's call": "def f(x): return x\ndef f(x): return x * 2\nk = normc.rowwise(f)",
    "a local of that name": f"A = 2\ndef f():\n    A = 3\nclass C:\n    A = 4\n{K}",
    "a look at the globals": f"A = 2\nprint(globals()['A'], 'A' in globals())\n{K}",
    "a list's item": f"T = [1, 2]\nA = T[1] * len(T)\nT.clear()\n{K}",
    "a micro sign": f"\N{MICRO SIGN} = 1\n\u03bc = 2\nA = \N{MICRO SIGN}\n{K}",
    "Python's arithmetic": f"A = -7 // 2 + -7 % 3 + int(-2.7) + 2**-1 + 7.5 % -2 + True\n{K}",
}

# The refusal names the line that has the mark.
REFUSED = {
    "a wrapped kernel": f"{TWICE}k = (lambda f: lambda x: f(x) + 1)(k)  #!",
    "a plain function": f"{TWICE}def k(x): return x  #!",
    "a class": f"{TWICE}class k: pass  #!",
    "an imported kernel": f"{TWICE}from numpy import exp as k  #!",
    "a choice of kernels": f"{TWICE}{THRICE}if YES: k = newer  #!",
    "a plain function in a block": f"{TWICE}if YES:\n    def k(x): return x  #!",
    "a fallback": "try:\n    from numpy import exp as k\nexcept ImportError:\n"
    "    @normc.rowwise\n    def k(x): return x  #!",
    "a loop's variable": f"{TWICE}{THRICE}for k in [newer]: pass  #!",
    "a kernel set in a function": f"def f():\n    global k  #!\n    k = newer\n{TWICE}{THRICE}f()",
    "a decorator above": f"def twice(f): return lambda x: 2 * f(x)\n@twice  #!\n{TWICE}",
    "an imported decorator": "from functools import cache\n@cache  #!\n@normc.jit\ndef k(x): pass",
    "a decorator below": "def other(f): return g\ndef g(x): return x\n"
    "@normc.rowwise\n@other  #!\ndef k(x): return x * 2",
    "two functions": "try:\n    from normc.language import rint as f\n"
    f"except ImportError:\n    from normc.language import round as f  #!\n{CALLS}",
    "two functions in short blocks": "if YES: from normc.language import exp as f\n"
    f"else: from normc.language import log as f  #!\n{CALLS}",
    "a reduction or not": "if YES: from normc.language.math import max as f\n"
    f"else: from normc.language import max as f  #!\n{kernel('k', 'f(x, 0)')}",
    "a helper that may be None": "f = None\nif not YES:\n    @normc.jit\n    def f(x): pass  #!\n"
    + kernel("k", "x if f is None else -x"),
    "a builtin or not": "if not YES: from normc.language import max  #!\n"
    + kernel("k", "max(x, 0)"),
    "an imported value": "import os\nA = os.altsep is None  #!\n" + K,
    "a star": f"e = 1\nfrom numpy import *  #!\n{kernel('k', 'x * e')}",
    "a star over a builtin": f"from normc.language import *  #!\n{kernel('k', 'max(x, 0)')}",
    "a star over a kernel": f"{TWICE}from os.path import *  #!",
    "a deleted constant": f"A = B = 1\ndel B, A  #!\n{K}",
    "a deleted helper": f"{kernel('f', 'x')}{CALLS}if YES: del f  #!",
    "a module set in a function": "from normc.language import exp as f\n"
    f"def g():\n    global f  #!\n    f = nl.log\ng()\n{CALLS}",
    "a write to the globals": f"A = 1\nglobals()['A'] = 2  #!\n{K}",
    "an update of the globals": f"A = 1\n{K}globals().update(A=2)  #!",
    "the globals in a function": f"def f(n):\n    globals()[n] = 2  #!\nA = 1\n{K}f('A')",
    "the globals in a variable": f"g = globals()  #!\nA = 1\n{K}g['A'] = 2",
    "exec": f"A = 1\n{K}exec('A = 2')  #!",
    "the module itself": f"A = 1\n{K}setattr(sys.modules[__name__], 'A', 2)  #!",
    "a pattern": f"A = 1\nmatch [2]:\n    case [A]: pass  #!\n{K}",
    "an exception": f"A = 1\ntry: 1 / 0\nexcept Exception as A: pass  #!\n{K}",
    "a walrus in a default": f"A = 1\ndef f(a=(A := 2)): pass  #!\n{K}",
    "a walrus in a constant": f"A = 1\nB = [A := 2]  #!\n{K}",
    "a list that is handed on": f"T = [1]\nlist.insert(T, 0, 2)  #!\nA = T[0]\n{K}",
    "a list with two names": f"T = [1]\nU = T  #!\nU[0] = 2\nA = T[0]\n{K}",
    "a list in a function": f"def f(): T[0] = 2  #!\nT = [1]\nf()\nA = T[0]\n{K}",
    "an f-string": f"B = 1\nA = f'{{B}}'  #!\n{kernel('k', 'x * (A == str(1))')}",
    "an attribute of a module": f"import math as m\nm.inf = math.inf  #!\nA = math.inf\n{K}",
    "a default in a loop": "A = 1\nfor _ in 1, 2:\n @normc.rowwise\n"
    " def k(x, a=A): return x * a  #!\n A = 2",
    "a ligature": "fi = 1\n\ufb01 = 2  #!\nA = fi\n" + K,
    "a mix of tabs": "@normc.rowwise\ndef k(x):\n\tif False:\n\t\tx = -x\n        return x  #!",
}


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "k.py").write_text(f"{HEAD}{text}\n", encoding="utf-8")
        return str(tmp_path / "k.py")

    return save


@pytest.mark.parametrize("name", AS_IMPORTED)
def test_a_file_gives_what_its_import_gives(save, name):
    path = save(AS_IMPORTED[name])
    imported = {"__name__": "k"}
    with open(path, encoding="utf-8") as file:
        exec(compile(file.read(), path, "exec"), imported)
    np.testing.assert_array_equal(normc.load(path).k(X), imported["k"](X))


@pytest.mark.parametrize("name", REFUSED)
def test_what_depends_on_host_code_is_refused_at_its_line(save, name):
    text = REFUSED[name]
    line = (HEAD + text).partition("#!")[0].count("\n") + 1
    with pytest.raises(normc.CompileError, match=rf"k\.py:{line}:|at line {line}\b"):
        normc.load(save(text)).k(X)


@pytest.mark.parametrize(
    "text",
    [
        f"{TWICE}del k",
        f"if __name__ == '__main__':\n{kernel(indent=' ')}",
        "from numba import jit\n@jit\ndef k(x): pass",
        "def f(x): return x\nf = abs\nk = normc.rowwise(f)",
        "def f(x): return x\nk = normc.rowwise(f) if YES else None",
    ],
)
def test_what_is_no_kernel_after_the_import_is_not_offered(save, text):
    assert list(vars(normc.load(save(THRICE + text)))) == ["newer"]


def test_an_argument_that_a_wrapper_supplies_does_not_fall_back_on_its_default(save):
    text = """
@normc.heuristics({"value": lambda arguments: 2})
@normc.jit
def k(p, value=1, step=1):
    nl.store(p, value * step)
"""
    path, out = save(text), np.zeros(1, np.float32)
    with pytest.raises(normc.ArgumentError, match="missing the argument 'value'"):
        normc.load(path).k[(1,)](out)
    normc.load(path).k[(1,)](out, 3)
    assert out == 3


def test_configurations_that_are_written_elsewhere_may_supply_any_constexpr(save):
    text = """
from somewhere import CONFIGS, prune
@normc.autotune(CONFIGS, key=[], prune_configs_by={"early_config_prune": prune})
@normc.jit
def k(p, step=1, VALUE: nl.constexpr = 1):
    nl.store(p, VALUE * step)
"""
    with pytest.raises(normc.ArgumentError, match="missing the argument 'VALUE'"):
        normc.load(save(text)).k[(1,)](np.zeros(1, np.float32))


BAD_KERNELS = [
    "def bad(x): return x @ x",
    "def bad(x):\n    x[0] = 1",
    "def bad(x):\n    a, *b = x",
    "def bad(x):\n    y: float",
    "def bad(x):\n    return x * 1j",
    "def bad(x, *more): return x",
    "def bad(x, options={}): return x",
    "async def bad(x): return x",
    "def bad(x):\n    return x +* 2",
]


@pytest.mark.parametrize("bad", BAD_KERNELS)
def test_a_bad_kernel_stops_only_itself_and_its_callers(save, bad):
    module = normc.load(save(f"@normc.rowwise\n{bad}\n{TWICE}{kernel('caller', 'bad(x)')}"))
    np.testing.assert_array_equal(module.k(X), 2 * X)
    for name in ("bad", "caller"):
        with pytest.raises(normc.CompileError, match=r"k\.py:[67]:\d+: error: "):
            getattr(module, name)(X)


def test_the_command_lists_and_runs_the_good_kernels_of_a_file(sh):
    (sh / "k.py").write_text(f"{HEAD}@normc.rowwise\n{BAD_KERNELS[0]}\n{TWICE}{THRICE}k = newer")
    listed = sh.succeeds("list", "k.py")
    assert "bad\n    Refused" in listed.stdout
    assert "k.py:6:" in listed.stderr
    x = sh.random("x.npy", (2, 4))
    assert "k.py:6:" in sh.fails("run", "k.py:bad", "x=x.npy", "-o", "y.npy")
    sh.succeeds("run", "k.py:k", "x=x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(sh.load("y.npy"), 3 * x)


@pytest.mark.parametrize("default", ["A * 2", "A + A", "{1: 2 * A}[1]", "sum([A, A])"])
def test_a_decorated_helpers_default_is_the_value_at_its_definition(save, default):
    text = f"def make(A):\n{kernel('f', 'x * a', f'x, a={default}', ' ')} A = 0\n return f\n"
    scope = runpy.run_path(save(f"{text}f = make(3)\n{kernel('k', 'f(x)')}"))
    np.testing.assert_array_equal(scope["k"](X), 6 * X)


def test_helpers_that_differ_only_in_a_default_are_told_apart_in_a_graph():
    def make(scale):
        @normc.jit
        def helper(v, by=scale * 2):
            return v * by

        @normc.rowwise
        def outer(x):
            return helper(x)

        return outer

    assert make(1.0)._key == make(1.0)._key != make(2.0)._key
