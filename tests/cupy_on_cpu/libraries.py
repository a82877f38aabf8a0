"""NVIDIA's libraries, on NumPy and SciPy. Their matrices are in column-major order."""

import collections
import ctypes
import functools
import importlib
import re
import sys
import types

import numpy as np

from tests.cupy_on_cpu.compiling import runtime

#: How often each routine has been called.
calls = collections.Counter()
#: These do no work on a GPU.
_QUERY = re.compile("^create|^destroy|bufferSize|availability|current_plan")


def _begin(name):
    if sys.modules["cupy"].cuda.get_current_stream().is_capturing():
        raise NotImplementedError(f"calling {name} during stream capture is unsupported")
    calls[name] += 1


def _call(name, routine):
    def call(*args, **options):
        _begin(name)
        return routine(*args, **options)

    call.__name__ = name
    return call


_DTYPES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16"}
_PREFIXES = {"s": "f4", "d": "f8", "c": "c8", "z": "c16"}


def _view(address, dtype, *shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def _matrix(address, dtype, rows, columns, lead, operation=0):
    """With an `operation`, the transpose or the adjoint, which then has the given shape."""
    if operation:
        stored = _matrix(address, dtype, columns, rows, lead).T
        return stored.conj() if operation == 2 else stored
    return _view(address, dtype, columns, lead).T[:rows]


@np.errstate(all="ignore")
def _gemm(t, _, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    alpha, beta = (_view(x, np.promote_types(t, "f4")) for x in (alpha, beta))
    out, product = (
        _matrix(c, t, m, n, ldc),
        _matrix(a, t, m, k, lda, op_a) @ _matrix(b, t, k, n, ldb, op_b),
    )
    out[:] = alpha * product + (beta * out if beta else 0)


def _gemm_ex(h, op_a, op_b, m, n, k, alpha, a, t, lda, b, _, ldb, beta, c, __, ldc, *rest):
    _gemm(_DTYPES[t], h, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)


def _gemm_strided(*args):
    *head, a, t, lda, sa, b, _, ldb, sb, beta, c, _, ldc, sc, count, _, _ = args
    for at in np.dtype(_DTYPES[t]).itemsize * np.arange(count, dtype=object):
        _gemm(_DTYPES[t], *head, a + at * sa, lda, b + at * sb, ldb, beta, c + at * sc, ldc)


def _geam(t, _, op_a, op_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc):
    a, b = _matrix(a, t, m, n, lda, op_a), _matrix(b, t, m, n, ldb, op_b)
    _matrix(c, t, m, n, ldc)[:] = _view(alpha, t) * a + (
        _view(beta, t) * b if _view(beta, t) else 0
    )


def _lapack(name, dtype):
    return importlib.import_module("scipy.linalg").get_lapack_funcs(name, dtype=dtype)


def _trsm(t, _, side, upper, operation, unit, m, n, alpha, a, lda, b, ldb):
    assert side == 0, "only from the left"
    a, b = _matrix(a, t, m, m, lda), _matrix(b, t, m, n, ldb)
    trsm = importlib.import_module("scipy.linalg").get_blas_funcs("trsm", dtype=t)
    b[:] = trsm(_view(alpha, t), a, b, lower=not upper, trans_a=operation, diag=unit)


def _getrf(t, _, m, n, a, lda, work, pivots, info):
    a = _matrix(a, t, m, n, lda)
    a[:], order, _view(info, "i4")[...] = _lapack("getrf", t)(a)
    _view(pivots, "i4", min(m, n))[:] = order + 1


def _getrs(t, _, operation, n, columns, a, lda, pivots, b, ldb, info):
    a, b, order = _matrix(a, t, n, n, lda), _matrix(b, t, n, columns, ldb), _view(pivots, "i4", n)
    b[:], _view(info, "i4")[...] = _lapack("getrs", t)(a, order - 1, b, trans=operation)


def _getri(t, h, n, a, lda, pivots, c, ldc, info):
    _matrix(c, t, n, n, ldc)[:] = np.eye(n)
    _getrs(t, h, 0, n, n, a, lda, pivots, c, ldc, info)


def _potrf(t, _, upper, n, a, lda, *rest):
    a = _matrix(a, t, n, n, lda)
    a[:], _view(rest[-1], "i4")[...] = _lapack("potrf", t)(a, lower=not upper, clean=False)


def _geqrf(t, _, m, n, a, lda, tau, work, size, info):
    a = _matrix(a, t, m, n, lda)
    a[:], _view(tau, t, min(m, n))[:], _, _view(info, "i4")[...] = _lapack("geqrf", t)(a)


def _orgqr(t, _, m, n, k, a, lda, tau, work, size, info):
    a = _matrix(a, t, m, n, lda)
    a[:], _, _view(info, "i4")[...] = _lapack("orgqr", t)(a, _view(tau, t, k))


def _gesvd(t, _, job_u, job_v, m, n, a, lda, s, u, ldu, v, ldv, work, size, rwork, info):
    found = _lapack("gesvd", t)(_matrix(a, t, m, n, lda), full_matrices=job_u == ord("A"))
    _view(s, found[1].dtype, n)[:], _view(info, "i4")[...] = found[1], found[3]
    for job, address, lead, factor in (job_u, u, ldu, found[0]), (job_v, v, ldv, found[2]):
        if job != ord("N"):
            address, lead = (a, lda) if job == ord("O") else (address, lead)
            _matrix(address, t, *factor.shape, lead)[:] = factor


def _xsyevd(_, params, vectors, upper, n, t, a, lda, real, w, *rest):
    a, info = _matrix(a, _DTYPES[t], n, n, lda), _view(rest[-1], "i4")
    routine = _lapack("heevd" if a.dtype.kind == "c" else "syevd", a.dtype)
    _view(w, _DTYPES[real], n)[:], a[:], info[...] = routine(a, lower=not upper)


def _xgeev(_, params, left, right, n, t, a, lda, wide, w, tl, vl, ldvl, tr, vr, ldvr, *rest):
    t, info = _DTYPES[t], _view(rest[-1], "i4")
    *parts, _, _matrix(vr, t, n, n, ldvr)[:], info[...] = _lapack("geev", t)(
        _matrix(a, t, n, n, lda)
    )
    _view(w, _DTYPES[wide], n)[:] = parts[0] + 1j * sum(parts[1:])


def _batched(routine, roles):
    """`roles` has a letter for each argument: matrices (*), their order (n), pivots, info."""

    def of_member(k, n, role, x):
        if role == "*":
            return int(_view(x + 8 * k, "u8"))
        return x + 4 * k * (n if role == "p" else 1) if role in "pi" else x

    def batched(t, *args):
        n = args[roles.index("n")]
        for k in range(args[-1]):
            routine(t, *(of_member(k, n, role, x) for role, x in zip(roles, args)))

    return batched


def _typed(**routines):
    """The four precisions of each routine, and their queries for workspace."""
    named = {
        p + n: functools.partial(f, t) for n, f in routines.items() for p, t in _PREFIXES.items()
    }
    return named | {f"{name}_bufferSize": lambda *args: 1 for name in named}


def _placed(x):
    made = sys.modules["cupy"].empty(x.shape, x.dtype)
    _view(made.data.ptr, x.dtype, *x.shape)[...] = x
    return made


def _through_host(function):
    """`function` for CuPy arrays, with no transfer counted."""

    def wrapped(a, *args):
        a = a.copy()
        found = function(_view(a.data.ptr, a.dtype, *a.shape), *args)
        return tuple(map(_placed, found)) if isinstance(found, tuple) else _placed(found)

    return wrapped


def _svd_batched(a, full, vectors, overwrite):
    found = np.linalg.svd(a, full, vectors)
    return (found.U, found.S, found.Vh.mT.conj()) if vectors else found


class _Plan1d:
    gpus = work_area = None

    def __init__(self, nx, fft_type, batch, devices=None):
        self.nx, self.fft_type, self.batch = nx, fft_type, batch

    def get_output_array(self, a):
        length = self.nx // 2 + 1 if self.fft_type in ("R2C", "D2Z") else self.nx
        dtype = {"R": "f4", "D": "f8", "C": "c8", "Z": "c16"}[self.fft_type[2]]
        return sys.modules["cupy"].empty((*a.shape[:-1], length), dtype)

    @np.errstate(all="ignore")
    def fft(self, a, out, direction):
        _begin("fft")
        a, out = (_view(x.data.ptr, x.dtype, *x.shape) for x in (a, out))
        name = "i" * (direction > 0) + "r" * (a.dtype != out.dtype) + "fft"
        out[:] = getattr(np.fft, name)(a, self.nx, norm="forward" if direction > 0 else None)


def _sparse_product(a, x, y=None, alpha=1, beta=0, transa=False, transb=False):
    matrix = a.get().T if transa else a.get()
    product = _through_host(lambda x: matrix @ (x.T if transb else x))(x)
    return alpha * product + (0 if y is None else beta * y)


def _curand():
    """cuRAND's functions, on NumPy's generator."""
    generators = {}

    def draw(method, dtype):
        def fill(handle, out, size, *parameters):
            bounds = (2**32,) if method == "integers" else parameters
            _view(out, dtype, size)[:] = getattr(generators[handle], method)(*bounds, size=size)

        return fill

    return {
        "createGenerator": lambda method: runtime().handle(),
        "setPseudoRandomGeneratorSeed": lambda h, n: generators.update(
            {h: np.random.default_rng(n)}
        ),
        "generate": draw("integers", "u4"),
        **dict.fromkeys(("destroyGenerator", "setGeneratorOffset"), lambda *args: None),
        **{
            f"generate{law}{precision}": draw(law.lower(), dtype)
            for law in ("Uniform", "Normal", "LogNormal")
            for precision, dtype in (("", "f4"), ("Double", "f8"))
        },
    }


class _Generator:
    """In place of CuPy's, whose kernels come compiled."""

    __module__ = "cupy.random._generator_api"

    def __init__(self, seed=None):
        self._source = np.random.default_rng(seed)

    def random(self, size=None, dtype=float):
        return _placed(np.asarray(self._source.random(size, dtype)))

    def standard_normal(self, size=None, dtype=float):
        return _placed(np.asarray(self._source.standard_normal(size, dtype)))


def _module(name, **members):
    parent, _, last = name.rpartition(".")
    module = sys.modules[name] = types.ModuleType(name)
    for key, member in members.items():
        is_routine = callable(member) and not isinstance(member, type)
        setattr(
            module, key, _call(key, member) if is_routine and not _QUERY.search(key) else member
        )
    if parent in sys.modules:
        setattr(sys.modules[parent], last, module)


def replace_before_import():
    def constants(prefix, *lists):
        return {prefix + name: k for names in lists for k, name in enumerate(names.split())}

    importlib.import_module("cupy_backends.cuda.libs")
    handles = dict.fromkeys(("create", "destroy", "createParams", "destroyParams"), lambda *a: 1)
    _module(
        "cupy_backends.cuda.libs.cublas",
        **handles,
        **constants("CUBLAS_", "OP_N OP_T OP_C", "FILL_MODE_LOWER FILL_MODE_UPPER", "SIDE_LEFT"),
        **constants("CUBLAS_", "DIAG_NON_UNIT DIAG_UNIT", "GEMM_DEFAULT GEMM_DEFAULT_TENSOR_OP"),
        **constants("CUBLAS_COMPUTE_", "32F 32F_PEDANTIC 32F_FAST_TF32 64F 64F_PEDANTIC"),
        **_typed(
            gemm=_gemm,
            geam=_geam,
            trsm=_trsm,
            gemmBatched=_batched(_gemm, "....n..*.*..*."),
            trsmBatched=_batched(_trsm, "......n.*.*."),
            getrsBatched=_batched(_getrs, "..n.*.p*.."),
            getriBatched=_batched(_getri, ".n*.p*.i"),
            getrfBatched=_batched(
                lambda t, h, n, a, lda, *r: _getrf(t, h, n, n, a, lda, 0, *r), ".n*.pi"
            ),
        ),
        gemmEx=_gemm_ex,
        gemmStridedBatchedEx=_gemm_strided,
    )
    _module(
        "cupy_backends.cuda.libs.cusolver",
        **handles,
        **constants("CUSOLVER_EIG_MODE_", "NOVECTOR VECTOR"),
        **_typed(getrf=_getrf, getrs=_getrs, geqrf=_geqrf, orgqr=_orgqr, ungqr=_orgqr),
        **_typed(gesvd=_gesvd, potrf=_potrf, potrfBatched=_batched(_potrf, "..n*.i")),
        xsyevd=_xsyevd,
        xgeev=_xgeev,
        **dict.fromkeys(("xsyevd_bufferSize", "xgeev_bufferSize"), lambda *args: (1, 1)),
    )
    methods = constants("CURAND_RNG_PSEUDO_", "DEFAULT MT19937 MTGP32")
    _module("cupy_backends.cuda.libs.curand", **methods, **_curand())
    _module(
        "cupy.cuda.cufft",
        **{f"CUFFT_{kind}": kind for kind in ["C2C", "R2C", "C2R", "Z2Z", "D2Z", "Z2D"]},
        CUFFT_FORWARD=-1,
        CUFFT_INVERSE=1,
        Plan1d=_Plan1d,
        PlanNd=type("PlanNd", (), {}),
        get_current_plan=lambda: None,
    )


def replace_after_import():
    import cupy
    import cupyx

    def argsort(dtype, order, data, keys, shape):
        _view(order, "i8", *shape)[:] = np.argsort(_view(data, dtype, *shape), kind="stable")

    def lexsort(dtype, order, keys, count, length):
        _view(order, "i8", length)[:] = np.lexsort(_view(keys, dtype, count, length))

    cupy.random.default_rng = cupy.random.Generator = _Generator
    cupy.cuda.thrust.lexsort = _call("lexsort", lexsort)
    cupy.cuda.cufft = sys.modules["cupy.cuda.cufft"]
    cupy.fft._fft._nd_plan_is_possible = lambda axes, ndim: False
    cupy.cuda.thrust.sort = _call(
        "sort", lambda t, data, keys, shape: _view(data, t, *shape).sort()
    )
    cupy.cuda.thrust.argsort = _call("argsort", argsort)
    eigen = {True: np.linalg.eigh, False: np.linalg.eigvalsh}
    _module(
        "cupyx.cusolver",
        check_availability=lambda name: True,
        syevj=_through_host(lambda a, triangle, vectors: eigen[vectors](a, triangle)),
        _geqrf_orgqr_batched=_through_host(np.linalg.qr),
        _gesvdj_batched=_through_host(_svd_batched),
        _gesvd_batched=_through_host(lambda a, dtype, *rest: _svd_batched(a, *rest)),
    )
    _module(
        "cupyx.cusparse",
        check_availability=lambda name: name in ("spmv", "spmm"),
        spmv=_sparse_product,
        spmm=_sparse_product,
        csr2coo=lambda a, *_: cupyx.scipy.sparse.coo_matrix(a.get().tocoo()),
        MatDescriptor=types.SimpleNamespace(create=lambda: None),
    )
