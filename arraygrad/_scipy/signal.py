"""``scipy.signal``. Filter design, spectra and the rest are followed Python above these."""

from scipy import signal

from arraygrad._scipy._calls import attach
from arraygrad._scipy._signals import convolution, peaks, recursion, resampling

attach(signal, convolution.RULES | peaks.RULES | recursion.RULES | resampling.RULES)
