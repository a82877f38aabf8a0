"""``cupyx.scipy.ndimage``."""

import cupyx.scipy.ndimage

from arraygrad._cupy.scipy._shared import share_rules

share_rules(cupyx.scipy.ndimage)
