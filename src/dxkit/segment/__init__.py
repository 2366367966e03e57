"""`dxkit.segment.fit` trains a U-Net, and `dxkit.segment.apply` writes the masks that it finds."""

from dxkit.segment.applying import apply
from dxkit.segment.fitting import Segmentation, fit

__all__ = ["Segmentation", "apply", "fit"]
