"""The fft extension."""

import numpy as np

from tests.ops.table import Op, call, complexes, integers, reals


def _along_one_axis(draw):
    return [
        call(draw(2, 3)),
        call(draw(4, 2), axis=0, norm="ortho"),
        call(draw(2, 5), n=4, norm="forward"),
        call(draw(3, 2), n=7, axis=-2),
        call(draw(6), n=1),
    ]


def _along_several_axes(draw):
    return [
        call(draw(2, 3)),
        call(draw(3, 2, 4), s=(5, 2), axes=(2, 0), norm="ortho"),
        call(draw(3, 4), s=(2, 7), axes=(-2, -1), norm="forward"),
        call(draw(2, 2, 2, 2, 3)),
        call(draw(3, 3), axes=(1, 0, 0)),
    ]


def _frequencies(name):
    return [
        Op(name, [call(5), call(4, d=0.3), call(1)]),
        Op(name, [call(5, d=np.array(0.3))], single=False),
    ]


_SHIFTS = [call(reals(2, 3)), call(complexes(3, 5), axes=-1), call(integers(3, 4), axes=(1, 0))]

OPS = [
    Op("fft.fft", [*_along_one_axis(complexes), call(reals(5), n=6), call(integers(4))]),
    Op("fft.ifft", [*_along_one_axis(complexes), call(reals(0, 3))]),
    Op("fft.rfft", [*_along_one_axis(reals), call(reals(0, 4))]),
    Op("fft.irfft", [*_along_one_axis(complexes), call(reals(4))]),
    Op("fft.hfft", _along_one_axis(complexes)),
    Op("fft.ihfft", _along_one_axis(reals)),
    Op("fft.fftn", [*_along_several_axes(complexes), call(reals(2, 3), s=(-1, 4), axes=(0, 1))]),
    Op("fft.ifftn", _along_several_axes(complexes)),
    Op("fft.rfftn", _along_several_axes(reals)),
    Op("fft.irfftn", _along_several_axes(complexes)),
    Op("fft.fft2", [call(complexes(2, 3))]),
    Op("fft.ifft2", [call(complexes(2, 3))]),
    Op("fft.rfft2", [call(reals(2, 3))]),
    Op("fft.irfft2", [call(complexes(2, 3))]),
    Op("fft.fftshift", _SHIFTS),
    Op("fft.ifftshift", _SHIFTS),
    *_frequencies("fft.fftfreq"),
    *_frequencies("fft.rfftfreq"),
]
