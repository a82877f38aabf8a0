"""``xp.fft``: the functions of `arraygrad.fft`, with the default device of one namespace."""

from arraygrad._api._arguments import DeviceLike, DTypeLike
from arraygrad._api.creation import CreationFunctions
from arraygrad._array.array import Array, ArrayLike
from arraygrad._fft import frequencies, transforms


class FFTNamespace:
    """The standard's ``fft`` extension for one back end."""

    fft = staticmethod(transforms.fft)
    fft2 = staticmethod(transforms.fft2)
    fftn = staticmethod(transforms.fftn)
    hfft = staticmethod(transforms.hfft)
    ifft = staticmethod(transforms.ifft)
    ifft2 = staticmethod(transforms.ifft2)
    ifftn = staticmethod(transforms.ifftn)
    ihfft = staticmethod(transforms.ihfft)
    irfft = staticmethod(transforms.irfft)
    irfft2 = staticmethod(transforms.irfft2)
    irfftn = staticmethod(transforms.irfftn)
    rfft = staticmethod(transforms.rfft)
    rfft2 = staticmethod(transforms.rfft2)
    rfftn = staticmethod(transforms.rfftn)
    fftshift = staticmethod(frequencies.fftshift)
    ifftshift = staticmethod(frequencies.ifftshift)

    def __init__(self, xp: CreationFunctions) -> None:
        self._xp = xp
        self.__name__ = f"arraygrad.{xp._backend.name}.fft"

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    def fftfreq(
        self, n: int, /, *, d: ArrayLike = 1.0, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> Array:
        """The frequency of each bin of `fft`, for `n` samples that are `d` apart.

        >>> xp.fft.fftfreq(4, d=0.25)
        Array([ 0.,  1., -2., -1.], dtype=float64)
        """
        return frequencies.fftfreq(n, d=d, dtype=dtype, device=self._xp._device(device))

    def rfftfreq(
        self, n: int, /, *, d: ArrayLike = 1.0, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> Array:
        """The frequency of each bin of `rfft`, for `n` samples that are `d` apart.

        >>> xp.fft.rfftfreq(4, d=0.25)
        Array([0., 1., 2.], dtype=float64)
        """
        return frequencies.rfftfreq(n, d=d, dtype=dtype, device=self._xp._device(device))
