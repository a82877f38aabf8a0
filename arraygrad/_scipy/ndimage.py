"""``scipy.ndimage``. Its measurements, and the filters made of other filters, are followed."""

from scipy import ndimage

from arraygrad._scipy._calls import attach
from arraygrad._scipy._images import fourier, generic, linear, resampling, selection

attach(ndimage, fourier.RULES | generic.RULES | linear.RULES | resampling.RULES | selection.RULES)
