"""``scipy.signal``. Filter design, spectra and the rest are Python above these, and are followed."""

from scipy import signal

from arraygrad._scipy._calls import attach
from arraygrad._scipy._signals import convolution, peaks, recursion

attach(signal, convolution.RULES | peaks.RULES | recursion.RULES)
