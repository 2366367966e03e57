"""How both commands open a picture for a segmenter."""

from PIL import Image

from dxkit.core.errors import UnreadablePictureError
from dxkit.images.preparation.stains import read_field
from dxkit.io.picture import show
from dxkit.io.sources import Loaded, Source


def open_picture(source: Source, channel: int | None) -> tuple[Loaded, Image.Image]:
    """The picture at its own size: one channel of a stain, or what a viewer shows."""
    if source.is_volume:
        raise UnreadablePictureError("is a volume. A U-Net takes pictures, and `auto` takes CT")
    loaded = source.load()
    if channel is None:
        return loaded, show(loaded.files[0]).picture
    return loaded, Image.fromarray(read_field(loaded.files[0], channel))
