"""The grid-world figure: three estimates of a policy's visitation, under full and poor coverage."""

import sys

import numpy as np
from matplotlib.figure import Figure

from dualiq.duality.gridworld import estimate_visitation, grid_world

SIZE = 5
DOWN, RIGHT = np.eye(4)[[1, 3]]
row, column = np.divmod(np.arange(SIZE * SIZE)[:, None], SIZE)
mdp = grid_world(SIZE)

# The expert keeps to the top and right walls. The poor data never goes near them.
expert = np.where(column < SIZE - 1, RIGHT, DOWN)
lower = np.where(row < SIZE - 1, np.where(row - column > 1, (DOWN + RIGHT) / 2, DOWN), RIGHT)
policy = np.where(row == column, (expert + lower) / 2, np.where(row > column, lower, expert))
truth = mdp.visitation(policy)
coverage = {
    "full coverage": np.full_like(truth, 1 / truth.size),
    "poor coverage": mdp.visitation(lower),
}

figure = Figure(figsize=(13, 5), layout="constrained")
for panels, (name, unranked) in zip(figure.subplots(2, 6), coverage.items(), strict=True):
    shown = {"expert data": mdp.visitation(expert), "unranked data": unranked}
    estimates = estimate_visitation(mdp, policy, *shown.values())
    shown["the policy's true visitation"] = truth
    for method, estimate in estimates.items():
        error = np.square(estimate - truth).sum()
        shown[f"{method}: error {error:.1e}"] = estimate
        print(f"{name}, {method}: squared error {error:.1e}")
    for axes, (title, visitation) in zip(panels, shown.items(), strict=True):
        image = axes.imshow(visitation.sum(1).reshape(SIZE, SIZE), vmin=0, vmax=0.12, cmap="Blues")
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=10)
    panels[0].set_ylabel(name)
figure.colorbar(image, ax=figure.axes, extend="max", label="share of visits", shrink=0.8)
figure.savefig(sys.argv[1], dpi=80)
