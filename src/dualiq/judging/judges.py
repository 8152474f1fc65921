"""Scoring steps with models that did not see them. NumPy only."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.limits import blocks
from dualiq.data.splitting import block_numbers, episode_marks
from dualiq.files import intact, write_atomically
from dualiq.policy.models import Reward
from dualiq.policy.storage import load_reward, save_model

FOLDS = 4
FOLDER, FOLDS_FILE = "judges", "folds.safetensors"
UNSEEN, IN_BLOCKS = -1, -2


@dataclass(frozen=True, eq=False)
class Folds:
    """Each training episode's fold and level, in the order of its mark."""

    marks: np.ndarray
    folds: np.ndarray
    levels: np.ndarray

    @staticmethod
    def assign(levels: Levels) -> "Folds":
        """An episode that is in two levels counts as the better one's."""
        marks = np.concatenate([episode_marks(level) for level in levels])
        counts = [level.episodes for level in levels]
        folds = np.concatenate([np.arange(n) % FOLDS if n > 1 else [IN_BLOCKS] for n in counts])
        marks, first = np.unique(marks, return_index=True)
        return Folds(marks, folds[first], np.repeat(np.arange(len(counts)), counts)[first])

    def find(self, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's fold and level, or `UNSEEN`."""
        marks = episode_marks(dataset)
        places = np.searchsorted(self.marks, marks).clip(max=len(self.marks) - 1)
        seen = self.marks[places] == marks
        return np.where(seen, self.folds[places], UNSEEN), np.where(
            seen, self.levels[places], UNSEEN
        )

    def of_rows(self, dataset: Dataset) -> np.ndarray:
        folds, lengths = self.find(dataset)[0], dataset.lengths
        rows = np.repeat(folds, lengths)
        for episode in np.flatnonzero(folds == IN_BLOCKS):
            last = dataset.last_rows[episode]
            rows[last + 1 - lengths[episode] : last + 1] = block_numbers(lengths[episode]) % FOLDS
        return rows


@dataclass(frozen=True, eq=False)
class Judges:
    """With no `folds`, the one model has seen all the training data."""

    models: list[Reward]
    folds: Folds | None = None

    def step_scores(self, dataset: Dataset) -> np.ndarray:
        """From the judge that did not see the step, or the mean of all if none did.

        The data must be in the judges' shape, as training data is and `fitted_to` makes it.
        """
        assert dataset.actions is not None
        folds = self.folds.of_rows(dataset) if self.folds else np.full(len(dataset), UNSEEN)
        scores = np.zeros(len(dataset), np.float32)
        for fold, model in enumerate(self.models):
            rows = np.flatnonzero((folds == fold) | (folds == UNSEEN))
            for block in blocks(len(rows), max(256, dataset.layout.width)):
                chosen = rows[block]
                scores[chosen] += model(dataset.observations[chosen], dataset.actions[chosen])
        return np.where(folds == UNSEEN, scores / len(self.models), scores)

    def save(self, run: Path) -> None:
        assert self.folds is not None
        for fold, model in enumerate(self.models):
            save_model(model, run / FOLDER / f"{fold}.safetensors")
        write_atomically(run / FOLDER / FOLDS_FILE, save(asdict(self.folds)))

    @staticmethod
    def load(run: Path) -> "Judges":
        models = [load_reward(run / FOLDER / f"{fold}.safetensors") for fold in range(FOLDS)]
        with intact(path := run / FOLDER / FOLDS_FILE):
            return Judges(models, Folds(**load_file(path)))
