"""MONAI's U-Net as its tutorial sets it, trained for some seconds. Prints the Dice of the rest."""

import sys
import time

import numpy as np
import pandas as pd
import torch
from monai.losses import DiceCELoss
from monai.networks.nets import UNet
from PIL import Image

SIZE = 160

if __name__ == "__main__":
    table, budgets = pd.read_csv(sys.argv[1]), [float(text) for text in sys.argv[2:]]
    x, y = (
        torch.tensor(np.stack([Image.open(p).resize((SIZE, SIZE), how) for p in table[column]]))[
            :, None
        ]
        for column, how in (("image", Image.BILINEAR), ("mask", Image.NEAREST))
    )
    x, y, known = x / 255, y.long(), len(table) * 4 // 5
    torch.manual_seed(0)
    network = UNet(2, 1, 3, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2)
    optimiser, loss = (
        torch.optim.Adam(network.parameters(), 1e-3),
        DiceCELoss(to_onehot_y=True, softmax=True),
    )
    start = time.perf_counter()
    for budget in budgets:
        while time.perf_counter() - start < budget:
            batch = torch.randint(known, (8,))
            optimiser.zero_grad()
            loss(network(x[batch]), y[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            found, truth = network(x[known:]).argmax(dim=1, keepdim=True), y[known:]
        pairs = [(found == n, truth == n) for n in (1, 2)]
        dice = [
            (2 * (a & b).sum((2, 3)) / (a.sum((2, 3)) + b.sum((2, 3)))).nanmean() for a, b in pairs
        ]
        print(f"| MONAI | {budget:.0f} | {dice[0]:.3f} | {dice[1]:.3f} |", flush=True)
