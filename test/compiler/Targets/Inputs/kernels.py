import normc
import normc.language as nl


@normc.jit
def unit_rows(src, dst, stride, N, eps, BLOCK_SIZE_N: nl.constexpr):
    start = nl.program_id(0) * stride
    lanes = nl.arange(0, BLOCK_SIZE_N)
    v = nl.load(src + start + lanes, mask=lanes < N, other=0.0).to(nl.float32)
    nl.store(dst + start + lanes, v * nl.rsqrt(nl.sum(v * v) / N + eps), mask=lanes < N)


@normc.rowwise
def functions(x):
    return nl.tanh(nl.log(nl.exp(x))) / nl.sqrt(x) * nl.rsqrt(x) + nl.sigmoid(x)


@normc.jit
def reverse(x, y):
    at = nl.arange(0, 1024)
    nl.store(x + at, at)
    nl.store(y + at, nl.load(x + 1023 - at))


@normc.jit
def publish(x, count):
    nl.store(x + nl.arange(0, 1024), 1.0)
    nl.store(count + 1, nl.atomic_add(count, 1))
