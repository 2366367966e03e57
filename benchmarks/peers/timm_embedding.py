"""Files to Parquet with timm: as its documentation shows, or tuned by hand."""

import sys

import pandas as pd
import timm
import torch
from PIL import Image


class Images(torch.utils.data.Dataset):
    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        path = self.paths[index]
        image = read_dicom(path) if path.endswith(".dcm") else Image.open(path)
        return self.transform(image.convert("RGB"))


def read_dicom(path):
    import pydicom

    dataset = pydicom.dcmread(path)
    values = pydicom.pixels.apply_voi_lut(dataset.pixel_array, dataset)
    greys = (values - values.min()) / (values.max() - values.min())
    greys = 1 - greys if dataset.PhotometricInterpretation == "MONOCHROME1" else greys
    return Image.fromarray((255 * greys).astype("uint8"))


if __name__ == "__main__":
    table, name, mode, out = sys.argv[1:]
    tuned = mode != "stock"
    layout = torch.channels_last if tuned else torch.contiguous_format
    model = timm.create_model(name, pretrained=True, num_classes=0).eval().to(memory_format=layout)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    loader = torch.utils.data.DataLoader(
        Images(list(pd.read_csv(table)["image"]), transform),
        batch_size=8 if tuned else 32,  # small batches stay in the processor's cache
        num_workers=int(tuned),
    )
    with torch.inference_mode(), torch.autocast("cpu", enabled=mode == "tuned-bf16"):
        vectors = [model(batch.contiguous(memory_format=layout)).float() for batch in loader]
    pd.DataFrame({"image": list(torch.cat(vectors).numpy())}).to_parquet(out)
