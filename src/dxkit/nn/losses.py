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
    return _supcon(unit, sums[member] - unit, partners, temperature)


def supcon_of_findings(embeddings: Tensor, findings: Tensor, temperature: float) -> Tensor:
    """`supcon` for findings that can coexist, of shape (samples, findings): 1, 0 or NaN.

    Two samples attract each other by the Jaccard index of the findings that are known for both,
    and fully if neither has any. With one class for each sample, this is `supcon`.
    """
    has, known = (findings == 1).float(), (~findings.isnan()).float()
    both = has @ has.T
    either = has @ known.T + known @ has.T - both
    weights = torch.where(either > 0, both / either.clamp(min=1), (known @ known.T > 0).float())
    weights.fill_diagonal_(0)
    unit = normalize(embeddings, dim=1)
    return _supcon(unit, weights @ unit, weights.sum(dim=1), temperature)


def _supcon(unit: Tensor, partner_sums: Tensor, partners: Tensor, temperature: float) -> Tensor:
    """The loss, from the weighted sum of each anchor's partners and the sum of those weights."""
    anchors = partners > 0
    attraction = (unit * partner_sums).sum(dim=1) / torch.where(anchors, partners, 1) / temperature
    similarity = (unit / temperature) @ unit.T
    similarity.fill_diagonal_(torch.finfo(similarity.dtype).min)
    return ((similarity.logsumexp(dim=1) - attraction) * anchors).sum() / anchors.sum().clamp(min=1)
