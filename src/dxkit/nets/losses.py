"""Losses that torch does not have."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def supcon(embeddings: Tensor, labels: Tensor, temperature: float = 0.07) -> Tensor:
    """The supervised contrastive loss of Khosla et al. 2020, with the sum outside the log.

    Embeddings of shape (samples, width) are made unit length here. An anchor that shares its
    label with no other sample is skipped.
    """
    unit = normalize(embeddings, dim=1)
    _, member, sizes = labels.unique(return_inverse=True, return_counts=True)
    partners = sizes[member] - 1
    # An anchor's summed similarity to its class is its similarity to the class's sum, which
    # spares a mask and a product of size samples squared.
    sums = unit.new_zeros(len(sizes), unit.shape[1]).index_add(0, member, unit)
    attraction = (unit * (sums[member] - unit)).sum(dim=1) / partners.clamp(min=1) / temperature
    similarity = (unit / temperature) @ unit.T
    similarity.fill_diagonal_(torch.finfo(similarity.dtype).min)
    anchors = partners > 0
    return ((similarity.logsumexp(dim=1) - attraction) * anchors).sum() / anchors.sum().clamp(min=1)
