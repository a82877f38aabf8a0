"""``cupyx.scipy.signal``."""

import cupyx.scipy.signal

from arraygrad._cupy.scipy._shared import share_rules

share_rules(cupyx.scipy.signal)
