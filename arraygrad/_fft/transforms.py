"""The Fourier transforms."""

# mypy: no-implicit-reexport
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand
from arraygrad._fft.axes import (
    AxesLike,
    Norm,
    Sizes,
    checked_norm,
    complex_transform,
    from_real,
    one_size,
    to_real,
)
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fourier import OPPOSITE


def fft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The discrete Fourier transform along `axis`, cropped or padded with zeros to `n` points.

    `norm` says which direction divides by `n`; with "ortho" both divide by its root.

    >>> xp.fft.fft(xp.ones(2))
    Array([2.+0.j, 0.+0.j], dtype=complex128)
    """
    return wrap(complex_transform(x, one_size(n), (axis,), checked_norm(norm), False))


def ifft(
    x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Array:
    """The inverse of `fft`.

    >>> xp.fft.ifft(xp.asarray([2.0, 0.0]))
    Array([1.+0.j, 1.+0.j], dtype=complex128)
    """
    return wrap(complex_transform(x, one_size(n), (axis,), checked_norm(norm), True))


def fftn(
    x: ArrayLike, /, *, s: Sizes = None, axes: AxesLike = None, norm: Norm = "backward"
) -> Array:
    """`fft` along several axes, with the lengths `s`, in which -1 keeps an axis as it is.

    The default is all axes, or the last ``len(s)``.

    >>> xp.fft.fftn(xp.ones((2, 3)), s=(4, 2), axes=(0, 1)).shape
    (4, 2)
    """
    return wrap(complex_transform(x, s, axes, checked_norm(norm), False))


def ifftn(
    x: ArrayLike, /, *, s: Sizes = None, axes: AxesLike = None, norm: Norm = "backward"
) -> Array:
    """The inverse of `fftn`.

    >>> xp.fft.ifftn(xp.ones((2, 2)))[0, 0]
    Array(1.+0.j, dtype=complex128)
    """
    return wrap(complex_transform(x, s, axes, checked_norm(norm), True))


def rfft(
    x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Array:
    """The ``n // 2 + 1`` bins of `fft` that determine the spectrum of a real signal.

    >>> xp.fft.rfft(xp.ones(4))
    Array([4.+0.j, 0.+0.j, 0.+0.j], dtype=complex128)
    """
    return wrap(from_real(x, one_size(n), (axis,), checked_norm(norm)))


def irfft(
    x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Array:
    """The real signal of length `n`, by default even, whose `rfft` is `x`.

    The imaginary parts of the first bin and of the Nyquist bin have no effect.

    >>> xp.fft.irfft(xp.asarray([3.0, 0.0]), n=3)
    Array([1., 1., 1.], dtype=float64)
    """
    return wrap(to_real(x, one_size(n), (axis,), checked_norm(norm)))


def rfftn(
    x: ArrayLike, /, *, s: Sizes = None, axes: AxesLike = None, norm: Norm = "backward"
) -> Array:
    """`rfft` along the last of `axes`, and `fft` along the others.

    >>> xp.fft.rfftn(xp.ones((4, 4))).shape
    (4, 3)
    """
    return wrap(from_real(x, s, axes, checked_norm(norm)))


def irfftn(
    x: ArrayLike, /, *, s: Sizes = None, axes: AxesLike = None, norm: Norm = "backward"
) -> Array:
    """The inverse of `rfftn`. `s` is the shape of the result along `axes`.

    >>> xp.fft.irfftn(xp.ones((4, 3))).shape
    (4, 4)
    """
    return wrap(to_real(x, s, axes, checked_norm(norm)))


def hfft(
    x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Array:
    """The real spectrum, of length `n`, of the Hermitian signal whose first half is `x`.

    >>> xp.fft.hfft(xp.asarray([1.0, 1.0]))
    Array([2., 0.], dtype=float64)
    """
    return wrap(
        to_real(conjugate(array_operand(x)), one_size(n), (axis,), OPPOSITE[checked_norm(norm)])
    )


def ihfft(
    x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Array:
    """The inverse of `hfft`.

    >>> xp.fft.ihfft(xp.ones(6)).shape
    (4,)
    """
    return wrap(conjugate(from_real(x, one_size(n), (axis,), OPPOSITE[checked_norm(norm)])))


def fft2(
    x: ArrayLike, /, s: Sizes = None, axes: AxesLike = (-2, -1), norm: Norm = "backward"
) -> Array:
    """`fftn`, by default along the last two axes.

    >>> xp.fft.fft2(xp.ones((3, 2, 2)))[0, 0, 0]
    Array(4.+0.j, dtype=complex128)
    """
    return fftn(x, s=s, axes=axes, norm=norm)


def ifft2(
    x: ArrayLike, /, s: Sizes = None, axes: AxesLike = (-2, -1), norm: Norm = "backward"
) -> Array:
    """`ifftn`, by default along the last two axes.

    >>> xp.fft.ifft2(xp.ones((3, 2, 2)))[0, 0, 0]
    Array(1.+0.j, dtype=complex128)
    """
    return ifftn(x, s=s, axes=axes, norm=norm)


def rfft2(
    x: ArrayLike, /, s: Sizes = None, axes: AxesLike = (-2, -1), norm: Norm = "backward"
) -> Array:
    """`rfftn`, by default along the last two axes.

    >>> xp.fft.rfft2(xp.ones((3, 4, 4))).shape
    (3, 4, 3)
    """
    return rfftn(x, s=s, axes=axes, norm=norm)


def irfft2(
    x: ArrayLike, /, s: Sizes = None, axes: AxesLike = (-2, -1), norm: Norm = "backward"
) -> Array:
    """`irfftn`, by default along the last two axes.

    >>> xp.fft.irfft2(xp.ones((3, 4, 3))).shape
    (3, 4, 4)
    """
    return irfftn(x, s=s, axes=axes, norm=norm)


class TransformFunctions:
    fft = staticmethod(fft)
    fft2 = staticmethod(fft2)
    fftn = staticmethod(fftn)
    hfft = staticmethod(hfft)
    ifft = staticmethod(ifft)
    ifft2 = staticmethod(ifft2)
    ifftn = staticmethod(ifftn)
    ihfft = staticmethod(ihfft)
    irfft = staticmethod(irfft)
    irfft2 = staticmethod(irfft2)
    irfftn = staticmethod(irfftn)
    rfft = staticmethod(rfft)
    rfft2 = staticmethod(rfft2)
    rfftn = staticmethod(rfftn)
