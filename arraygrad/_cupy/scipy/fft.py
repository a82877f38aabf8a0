"""``cupyx.scipy.fft``."""

import cupyx.scipy.fft

from arraygrad._cupy.scipy._shared import share_rules

share_rules(cupyx.scipy.fft)
