"""``xp.fft``: the functions of `arraygrad.fft`, with the default device of one namespace."""

from arraygrad._api._arguments import DeviceLike, DTypeLike
from arraygrad._api.creation import CreationFunctions
from arraygrad._array.array import Array, ArrayLike
from arraygrad._fft import frequencies, transforms


class FFTFunctions(transforms.TransformFunctions, frequencies.FrequencyFunctions):
    """What `arraygrad.fft` holds."""


class FFTNamespace(FFTFunctions):
    """The standard's ``fft`` extension for one back end."""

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
