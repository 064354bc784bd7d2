"""What pages share: pickers, figures, components, and the jobs behind the live canvas."""

import gc

gc.disable()  # the libraries' objects stay for good, and every collection among them would hold up a page
import timm  # noqa: E402, F401

gc.freeze()
gc.enable()
