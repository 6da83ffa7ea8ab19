"""The attention prologue: norms of heads, rotations by position, and the write of a KV cache."""

import math
import re

import numpy as np
import pytest
import torch
from harness import Poisoned, assert_right, random
from harness import reference_rms_norm as rms
from serving_support import assert_quantised
from tensor_support import check_training
from torch._inductor.utils import run_and_get_code

import normc
from normc import ops

ROWS = 11


def make_angles(width, device="cpu"):
    """One for each pair, in each row of a table."""
    return random(ROWS, width // 2, device=device, seed=8) * 3


def make_tables(angles, interleaved=False, packed=False):
    if packed:
        return torch.cat([angles.cos(), angles.sin()], -1), None
    both = angles.repeat_interleave(2, -1) if interleaved else angles.repeat(1, 2)
    return both.cos(), both.sin()


def rotate(y, angles, interleaved=False):
    """As a product of complex numbers. The cosines and sines are float32's."""
    width = 2 * angles.shape[-1]
    part = y[..., :width]
    pairs = part.unflatten(-1, (-1, 2)) if interleaved else part.unflatten(-1, (2, -1)).mT
    unit = torch.complex(angles.cos().double(), angles.sin().double())
    turned = torch.view_as_real(torch.complex(pairs[..., 0], pairs[..., 1]) * unit)
    return torch.cat([(turned if interleaved else turned.mT).flatten(-2), y[..., width:]], -1)


def assert_rotated(actual, expected):
    assert_right(actual, expected, magnitude=expected.abs().amax(-1, keepdim=True))


def make_positions(*shape, device="cpu"):
    return (torch.arange(math.prod(shape), device=device) * 7 % ROWS).reshape(shape)


@pytest.mark.parametrize(
    ("dim", "width", "interleaved", "packed"),
    [
        (128, 128, False, False),
        (128, 32, False, True),
        (128, 96, False, False),
        (80, 80, False, True),
        (64, 64, True, True),
        (64, 24, True, False),
        (7, 2, True, False),
    ],
)
def test_positions_pick_rows_that_rotate_part_of_a_head(backend, dim, width, interleaved, packed):
    qkv = random(5, 6, dim, dtype=torch.bfloat16, device=backend.device)
    weight = random(dim, dtype=qkv.dtype, device=qkv.device, seed=1)
    angles, positions = make_angles(width, qkv.device), make_positions(5, device=qkv.device)
    q, rest = qkv[:, :4], qkv[:, 4:].clone()
    expected = rotate(rms(q, weight), angles[positions, None], interleaved)
    tables = make_tables(angles, interleaved, packed)
    for out in (poisoned := Poisoned(q)).tensor, q:
        options = {"positions": positions, "interleaved": interleaved, "out": out}
        assert ops.rms_norm_rope(q, weight, *tables, **options) is out
        assert_rotated(out, expected)
    poisoned.checked()
    assert torch.equal(qkv[:, 4:], rest)


@pytest.mark.parametrize(
    ("shape", "at"), [((2, 3, 3), (2, 3)), ((2, 3, 4), (2, 1, 4)), ((2, 3, 3), (1, 3)), ((), ())]
)
def test_positions_are_for_the_first_axes(shape, at):
    x, weight, angles = random(*shape, 16), random(16, seed=1), make_angles(16)
    positions = make_positions(*at).int()
    rows = angles[positions].reshape(*at, *[1] * (len(shape) - len(at)), 8)
    y = ops.rms_norm_rope(x, weight, *make_tables(angles), positions=positions)
    assert_rotated(y, rotate(rms(x, weight), rows))


def test_narrow_tables_need_no_positions():
    x, weight, angles = random(ROWS, 3, 32), random(3, 32, seed=1), make_angles(8)
    cos, sin = (table[:, None] for table in make_tables(angles))
    y = ops.rms_norm_rope(x, weight, cos, sin, zero_centered=True)
    assert_rotated(y, rotate(rms(x, 1 + weight.double()), angles[:, None]))


@pytest.mark.parametrize("learned", [False, True])
def test_a_position_that_the_table_lacks_gives_nan(backend, learned):
    x, weight = random(5, 2, 32, device=backend.device), random(32, device=backend.device, seed=1)
    angles = make_angles(16, x.device)
    positions = torch.tensor([ROWS, -ROWS - 1, 2**62, -1, 3], device=x.device)
    cos, sin = (table.requires_grad_(learned) for table in make_tables(angles))
    y = ops.rms_norm_rope(x, weight, cos, sin, positions=positions).detach()
    assert y[:3, :, :16].isnan().all()
    assert_rotated(y[:3, :, 16:], rms(x, weight)[:3, :, 16:])
    assert_rotated(y[3:], rotate(rms(x[3:], weight), angles[positions[3:], None]))


@pytest.mark.parametrize(("width", "interleaved"), [(64, False), (48, False), (16, True)])
def test_a_rotation_by_position_is_differentiable(backend, width, interleaved):
    angles, positions = make_angles(width, backend.device), make_positions(9, device=backend.device)
    tables, options = make_tables(angles, interleaved), {"interleaved": interleaved}
    check_training(
        lambda x, w: ops.rms_norm_rope(x, w, *tables, positions=positions, **options),
        lambda x, w: rotate(rms(x, w), angles[positions, None], **options),
        random(9, 3, 64, device=backend.device),
        random(64, device=backend.device, seed=1),
    )


def test_tables_that_positions_pick_from_get_gradients():
    positions = torch.tensor([3, 0, 3, 9])

    def formula(x, w, cos, sin):
        a, b = (y := rms(x, w)).chunk(2, -1)
        return y * cos[positions, None] + torch.cat([-b, a], -1) * sin[positions, None]

    check_training(
        lambda *tensors: ops.rms_norm_rope(*tensors, positions=positions),
        formula,
        random(4, 3, 16),
        random(16, seed=1),
        *make_tables(make_angles(16)),
    )


# Each makes views of [pages, page_size, heads, dim], or of [slots, heads, dim], of one buffer.
LAYOUTS = {
    "NHD": lambda kv, p, n, h, d: kv.view(p, 2, n, h, d).unbind(1),
    "HND": lambda kv, p, n, h, d: kv.view(2, p, h, n, d).transpose(2, 3).unbind(0),
    "joined": lambda kv, p, n, h, d: kv.view(p, h, n, 2 * d).transpose(1, 2).split(d, -1),
    "flat": lambda kv, p, n, h, d: kv.view(2, p * n, h, d).unbind(0),
    "runs": lambda kv, p, n, h, d: (
        kv.view(2, p, h, d // 8, n, 8)[0].permute(0, 3, 1, 2, 4),
        kv.view(2, p, h, d, n)[1].permute(0, 3, 1, 2),
    ),
}


class Prologue:
    """A call with 3 pages, and its right results."""

    def __init__(self, device="cpu", tokens=7, heads=4, kv_heads=2, dim=64, width=64):
        self.qkv = random(tokens, (heads + 2 * kv_heads) * dim, dtype=torch.bfloat16, device=device)
        self.weights = [random(dim, dtype=torch.bfloat16, device=device, seed=s) for s in (1, 2)]
        self.angles, self.counts, self.dim = make_angles(width, device), (heads, kv_heads), dim
        self.positions = make_positions(tokens, device=device)
        self.slots = torch.tensor([9, -1, 0, 12, 5, -(2**63), 11][:tokens], device=device)
        self.tables = make_tables(self.angles, packed=True)

    def make_memory(self, dtype=torch.bfloat16, page_size=4):
        like = torch.empty(2 * 3 * page_size * self.counts[1] * self.dim, device=self.qkv.device)
        return Poisoned(like.to(dtype))

    def view(self, memory, layout, page_size=4):
        return LAYOUTS[layout](memory, 3, page_size, self.counts[1], self.dim)

    def call(self, qkv, *caches, **options):
        if caches:
            options.update({"k_cache": caches[0], "v_cache": caches[1], "slots": self.slots})
        options.update({"heads": self.counts[0], "kv_heads": self.counts[1]})
        return ops.qk_norm_rope(
            qkv, *self.weights, *self.tables, positions=self.positions, **options
        )

    def expect(self):
        heads = self.qkv.unflatten(1, (-1, self.dim))
        q, k, v = heads.split([*self.counts, self.counts[1]], 1)
        angles = self.angles[self.positions, None]
        turned = [rotate(rms(x, w), angles) for x, w in zip((q, k), self.weights, strict=True)]
        return *turned, v.clone()

    def take_written(self, cache):
        """Returns the tokens that have a slot, and their rows. Checks that no other is written."""
        rows = cache.float().reshape(-1, self.counts[1], self.dim)
        tokens = ((self.slots >= 0) & (self.slots < len(rows))).nonzero()[:, 0]
        assert int((~rows.isnan()).sum()) == len(tokens) * rows[0].numel()
        return tokens, rows[self.slots[tokens]].to(cache.dtype)

    def check(self, q, k, caches, expected):
        assert_rotated(q, expected[0])
        assert_rotated(k, expected[1])
        for cache, right in zip(caches, (k, expected[2]), strict=False):
            tokens, rows = self.take_written(cache)
            assert torch.equal(rows, right[tokens])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_k_and_v_go_to_their_slots_in_any_layout(backend, layout):
    case, inplace = Prologue(backend.device), layout in ("HND", "flat")
    memory, expected, before = case.make_memory(), case.expect(), case.qkv.clone()
    caches = case.view(memory.tensor, layout)
    q, k = case.call(case.qkv, *caches, inplace=inplace)
    memory.checked()
    case.check(q, k, caches, expected)
    kept = 6 * 64 * inplace
    assert torch.equal(case.qkv[:, kept:], before[:, kept:])
    assert (q.data_ptr() == case.qkv.data_ptr()) == inplace


@pytest.mark.parametrize(
    ("sizes", "page_size"),
    [
        ({"tokens": 1, "heads": 1, "kv_heads": 1}, 4),
        ({"heads": 3, "kv_heads": 1, "dim": 96, "width": 96}, 1),
        ({"heads": 2, "dim": 256, "width": 64}, 5),
        ({"tokens": 0}, 4),
    ],
    ids=str,
)
@pytest.mark.parametrize("inplace", [False, True])
def test_the_prologue_takes_any_sizes(backend, sizes, page_size, inplace):
    case = Prologue(backend.device, **sizes)
    case.slots = case.slots.long()[:5]
    memory, expected = case.make_memory(page_size=page_size), case.expect()
    caches = case.view(memory.tensor, "NHD", page_size)
    case.check(*case.call(case.qkv, *caches, inplace=inplace), caches, expected)
    memory.checked()


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_a_float8_cache_is_scaled_and_saturates(backend, dtype):
    case = Prologue(backend.device)
    caches = case.view(case.make_memory(dtype).tensor, "joined")
    k_scale = torch.tensor([0.3, 1e-5], device=backend.device)
    _, k = case.call(case.qkv, *caches, k_scale=k_scale, v_scale=0.7)
    exact = k.double() / k_scale[:, None], case.expect()[2].double() / 0.7
    for cache, right in zip(caches, exact, strict=True):
        tokens, rows = case.take_written(cache)
        assert_quantised(rows, right[tokens])


def test_the_prologue_may_return_q_alone_and_takes_numpy():
    case = Prologue()
    case.qkv, case.weights = case.qkv.float(), [weight.float() for weight in case.weights]
    right = case.expect()[0]
    case.weights, case.positions = [w.numpy() for w in case.weights], case.positions.numpy()
    case.tables = case.tables[0].numpy(), None
    q = case.call(case.qkv.numpy(), return_k=False)
    assert isinstance(q, np.ndarray)
    assert_rotated(torch.from_numpy(q), right)


def test_the_prologue_is_differentiable():
    case = Prologue(width=32)

    def run(method, qkv, *weights):
        case.qkv, case.weights = qkv, weights
        return case.call(qkv) if method == "call" else case.expect()[:2]

    tensors = [tensor.float() for tensor in (case.qkv, *case.weights)]
    check_training(lambda *t: run("call", *t), lambda *t: run("expect", *t), *tensors)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("layout", "inplace"), [("joined", False), ("NHD", True), (None, True)])
def test_a_compiled_prologue_is_one_launch_and_copies_nothing(device, layout, inplace):
    torch.compiler.reset()
    case = Prologue(device)
    memory, expected = case.make_memory().tensor.clone(), case.expect()

    def step(qkv, memory):
        return case.call(qkv, *case.view(memory, layout) if layout else (), inplace=inplace)

    (q, k), (code,) = run_and_get_code(torch.compile(step, fullgraph=True), case.qkv, memory)
    case.check(q, k, case.view(memory, layout) if layout else (), expected)
    assert len(re.findall(r"^ +(?:\w+ = )?torch.ops.normc.launch", code, re.MULTILINE)) == 1
    if layout == "joined" and torch.__version__ < "2.7":
        pytest.skip("this PyTorch copies the views that split() makes")
    assert not re.search("cpp_fused|triton_poi|copy_\\(", code)


def test_a_compiled_rotation_works_in_place():
    qkv, weight, angles = random(5, 6, 32), random(32, seed=1), make_angles(16)
    positions, tables, rest = make_positions(5), make_tables(angles), qkv[:, 4:].clone()
    expected = rotate(rms(qkv[:, :4], weight), angles[positions, None])

    def step(qkv):
        q = qkv[:, :4]
        ops.rms_norm_rope(q, weight, *tables, positions=positions, out=q)

    _, (code,) = run_and_get_code(torch.compile(step, fullgraph=True), qkv)
    assert_rotated(qkv[:, :4], expected)
    assert torch.equal(qkv[:, 4:], rest)
    assert "cpp_fused" not in code


def test_one_graph_serves_any_number_of_tokens():
    torch.compiler.reset()

    def step(case, qkv, memory):
        return case.call(qkv, *case.view(memory, "HND"))

    function = torch.compile(step, fullgraph=True, backend="aot_eager")
    for tokens, stance in (7, "default"), (5, "default"), (3, "fail_on_recompile"):
        case = Prologue(tokens=tokens)
        memory = case.make_memory().tensor.clone()
        with torch.compiler.set_stance(stance):
            case.check(*function(case, case.qkv, memory), case.view(memory, "HND"), case.expect())


@pytest.mark.gpu
def test_a_cuda_graph_reads_new_positions_and_slots():
    case = Prologue("cuda")
    memory = case.make_memory()
    caches = case.view(memory.tensor, "NHD")
    case.call(case.qkv, *caches)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        q, k = case.call(case.qkv, *caches)
    for tensor in case.positions, case.slots:
        tensor.copy_(tensor.flip(0))
    memory.tensor.fill_(math.nan)
    graph.replay()
    case.check(q, k, caches, case.expect())


CALL = [
    "qk_norm_rope",
    "qkv=bf16[8192,48,128]",
    "q_weight=bf16[128]",
    "k_weight=bf16[128]",
    "sin=None",
    "heads=32",
    "positions=i64[8192]",
    "slots=i64[8192]",
    *(f"{name}_cache=bf16[900,16,8,128]:[32768,256,4096,1]" for name in "kv"),
    "--target=sm_90",
]


@pytest.mark.parametrize(
    "options",
    [
        ["cos=bf16[4096,128]", "distance=64"],
        ["cos=f32[4096,64]", "distance=32", "inplace=True"],
        ["cos=f32[4096,128]", "distance=1"],
        ["cos=bf16[4096,96]", "distance=48", "inplace=True"],
    ],
    ids=" ".join,
)
def test_the_prologue_is_one_step_that_moves_16_bytes_at_a_time(sh, options):
    assert "step 1 of 1" in sh.succeeds("explain", *CALL, *options).stdout
    ptx = sh.succeeds("compile", *CALL, *options, "--emit=ptx").stdout
    accesses = re.findall(r"\b(ld|st)\.global\S*?((?:\.v\d)?\.\w\d+)\s", ptx)
    narrow = [access for access in accesses if access[1] not in (".v4.b32", ".v2.b64")]
    assert narrow == [("ld", ".b64")] * 2, "only a position and a slot may be narrower"


QKV, W, TABLE = torch.ones(3, 4, 8), torch.ones(8), torch.ones(5, 8)
AT, CACHE = torch.arange(3), torch.ones(2, 2, 1, 8)


def prologue(qkv=QKV, weight=W, **changes):
    options = {"heads": 2, "kv_heads": 1, "positions": AT, "slots": AT}
    options |= {"k_cache": CACHE.clone(), "v_cache": CACHE.clone()}
    return ops.qk_norm_rope(qkv, W, weight, TABLE, TABLE, **options | changes)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ops.rms_norm_rope(QKV, W, TABLE, TABLE, positions=AT.float()), "int32 or int64"),
        (lambda: ops.rms_norm_rope(QKV, W, TABLE, TABLE, positions=AT[:2]), "'positions' has"),
        (lambda: ops.rms_norm_rope(QKV, W, QKV, QKV, positions=AT), "must be a table"),
        (lambda: ops.rms_norm_rope(QKV, W, TABLE, TABLE[:4], positions=AT), "'sin' must be a"),
        (lambda: ops.rms_norm_rope(QKV, W, TABLE[:, :3], None, positions=AT), "must be even"),
        (lambda: ops.rms_norm_rope(QKV, W, TABLE.repeat(1, 2), None, positions=AT), "to the 8"),
        (lambda: prologue(heads=3), r"must be \[tokens, 5, dim\]"),
        (lambda: prologue(kv_heads=0), "must be positive"),
        (lambda: prologue(weight=W[:4]), "'k_weight' has shape"),
        (lambda: prologue(slots=None), "go together"),
        (lambda: prologue(slots=torch.arange(4)), "has 3 tokens"),
        (lambda: prologue(v_cache=CACHE.transpose(1, 2)), "'v_cache' has shape"),
        (lambda: prologue(k_cache=CACHE.byte()), "floating-point"),
        (lambda: prologue(k_cache=CACHE, v_cache=CACHE), "overlaps"),
        (lambda: prologue(k_cache=CACHE[:0], v_cache=CACHE[:0]), "no slot"),
        (lambda: prologue(k_scale=0), "positive and finite"),
        (lambda: prologue(v_scale=W), "one element or 1"),
        (lambda: prologue(k_cache=None, v_cache=None, slots=None, k_scale=1), "there are none"),
        (lambda: prologue(weight=torch.nn.Parameter(W), inplace=True), "no gradient"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(normc.ArgumentError, match=cause):
        call()
