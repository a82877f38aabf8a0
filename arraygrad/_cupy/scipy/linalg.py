"""``cupyx.scipy.linalg``."""

import cupyx.scipy.linalg

from arraygrad._cupy.scipy._shared import share_rules

share_rules(cupyx.scipy.linalg)
