"""The five models of Lee et al. 2022 with the paper's settings, as a plain script.

The networks stop early on a fifth of each training fold.
"""

import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from lightgbm import LGBMClassifier
from pytorch_metric_learning.losses import SupConLoss
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from torch import nn


def train(network, loss, x, y, rate, decay, patience, least=0):
    fit, check = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=0)
    chances = 1 / torch.bincount(y[fit])[y[fit]]
    optimiser = torch.optim.Adam(network.parameters(), rate, weight_decay=decay)
    best, best_epoch, state = np.inf, 0, None
    for epoch in range(5000):
        network.train()
        for rows in torch.tensor(fit)[torch.multinomial(chances, len(fit), True)].split(450):
            optimiser.zero_grad()
            loss(network(x[rows]), y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            score = loss(network.eval()(x[check]), y[check]).item()
        if score < best:
            best, best_epoch = score, epoch
            state = {key: value.clone() for key, value in network.state_dict().items()}
        if epoch >= least and epoch - best_epoch >= patience:
            break
    network.load_state_dict(state)
    return network.requires_grad_(False)


def blocks(widths, *after):
    pairs = pairwise(widths)
    return [layer for a, b in pairs for layer in (nn.Linear(a, b), *(make(b) for make in after))]


def two_views(z, y):
    return SupConLoss(0.07)(torch.cat([z, z]), torch.cat([y, y]))


def five_models(x, y, new):
    k, entropy = y.max() + 1, nn.CrossEntropyLoss()
    classic = {
        "linear": LogisticRegression(solver="newton-cg", max_iter=300),
        "random-forest": RandomForestClassifier(
            1000, criterion="entropy", max_features=0.6, class_weight="balanced", n_jobs=-1
        ),
        "boosting": LGBMClassifier(
            n_estimators=3000,
            learning_rate=0.3,
            colsample_bytree=0.5,
            class_weight="balanced",
            verbose=-1,
        ),
    }
    found = {name: model.fit(x, y).predict_proba(new) for name, model in classic.items()}
    x, y, new = torch.tensor(x), torch.tensor(y), torch.tensor(new)
    hidden = blocks(
        [x.shape[1], 1024, 1024, 1024, 20], lambda _: nn.ReLU(), lambda _: nn.Dropout(0.3)
    )
    plain = train(nn.Sequential(*hidden, nn.Linear(20, k)), entropy, x, y, 2e-5, 1e-5, 20)
    hidden = blocks(
        [x.shape[1], 128, 256, 128, 32],
        lambda _: nn.Sigmoid(),
        nn.BatchNorm1d,
        lambda _: nn.Dropout(0.3),
    )
    encoder = train(
        nn.Sequential(*hidden, nn.Linear(32, 20)), two_views, x, y, 2e-3, 1e-5, 100, 100
    )
    head = nn.Sequential(nn.Linear(20, 128), nn.ReLU(), nn.Linear(128, k))
    head = train(head, entropy, encoder(x), y, 5e-4, 1e-4, 20)
    return found | {"network": plain(new).softmax(1), "contrastive": head(encoder(new)).softmax(1)}


torch.manual_seed(0)
table = pd.read_csv(sys.argv[1], dtype=str).drop(columns="patient")
labels = pd.factorize(table.pop("label"))[0]
folds = pd.read_csv(sys.argv[2])["fold"].to_numpy()
values = table.apply(lambda column: column.str.lstrip("<>").astype(float))
scores = {}
for fold in np.unique(folds):
    known = folds != fold
    filled = values.fillna(values[known].mode().iloc[0])
    low, high = filled[known].quantile(0.05), filled[known].quantile(0.95)
    scaled = (0.01 + 0.99 * (filled.clip(low, high, axis=1) - low) / (high - low)).to_numpy("f4")
    for name, p in five_models(scaled[known], labels[known], scaled[~known]).items():
        scores.setdefault(name, np.zeros((len(labels), labels.max() + 1)))[~known] = np.asarray(p)
for name, p in scores.items():
    print(name, roc_auc_score(np.eye(p.shape[1])[labels], p))
