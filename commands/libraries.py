"""`viz` and `models`, which lie beside this package: at the top of a checkout, or inside `convlens` once installed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__ == "commands":
    import models
    import viz
    from viz.gallery.listing import list_files
    from viz.images.files import Window, from_pil
else:
    from .. import models, viz
    from ..viz.gallery.listing import list_files
    from ..viz.images.files import Window, from_pil

__all__ = ["Window", "from_pil", "list_files", "models", "viz"]
