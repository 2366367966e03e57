"""`dxkit.segment.fit` trains a U-Net, and `dxkit.segment.apply` writes the masks that it finds."""

from dxkit.commands.segment_apply import apply
from dxkit.commands.segment_fit import Segmentation, fit

__all__ = ["Segmentation", "apply", "fit"]
