"""Fine-tuning on ratings, with one less the CCC of a whole batch as the loss."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from tonebench.models.encoder_classifier import ClipTask, EncoderClassifier

_EPSILON = 1e-8


def mean_ccc(answers: torch.Tensor, ratings: torch.Tensor) -> torch.Tensor:
    """Return the mean CCC over the targets, which are the columns. NaN is no rating."""
    is_rated = ~ratings.isnan()
    weights = is_rated / is_rated.sum(dim=0).clamp(min=1)
    ratings = ratings.nan_to_num()
    answer_means = (weights * answers).sum(dim=0)
    rating_means = (weights * ratings).sum(dim=0)
    answers = answers - answer_means
    ratings = ratings - rating_means
    covariances = (weights * answers * ratings).sum(dim=0)
    variances = (weights * (answers**2 + ratings**2)).sum(dim=0)
    return (2 * covariances / (variances + (answer_means - rating_means) ** 2 + _EPSILON)).mean()


class RatingTask(ClipTask):
    """Rated clips as a `training.Task`. `ratings` has a row for each clip, and is standardised.

    CCC is no sum over clips, so the passes of a batch cannot each have a loss of their own. A batch
    of several passes is first run without gradients, and each pass then takes its share of the
    gradient of the whole batch's loss.
    """

    metric = "ccc"

    def __init__(
        self,
        module: EncoderClassifier,
        clips: Sequence[tuple[str, float]],
        ratings: np.ndarray,
        read: Callable[[int], np.ndarray],
        training: int,
    ) -> None:
        super().__init__(module, clips, read, training)
        self._ratings = torch.tensor(ratings, dtype=torch.float32)
        self._passes: list[list[int]] = []
        self._answers: list[torch.Tensor] = []

    def start_batch(self, passes: list[list[int]]) -> None:
        self._passes = passes
        self._answers = [torch.empty(0)]
        if len(passes) > 1:
            # The generator is put back, so that the same dropout applies with the gradients.
            with torch.no_grad(), torch.random.fork_rng():
                self._answers = [self.module(self.training_audio(part)).float() for part in passes]

    def losses(self, positions: list[int]) -> tuple[torch.Tensor, float]:
        """Return the batch's loss once for each of these clips, and its CCC that many times."""
        answers = list(self._answers)
        answers[self._passes.index(positions)] = self.module(self.training_audio(positions)).float()
        batch = [position for part in self._passes for position in part]
        joined = torch.cat(answers)
        ccc = mean_ccc(joined, self._ratings[batch].to(joined.device))
        # The trainer averages over the batch, and this pass's gradient has to count in full.
        scaled = ccc.detach() + (ccc - ccc.detach()) * len(batch) / len(positions)
        return (1 - scaled).expand(len(positions)), float(ccc.detach()) * len(positions)

    def validate(self) -> tuple[float, float]:
        """Return the loss and the CCC over all validation clips, which are not cut."""
        positions = []
        answers = []
        for batch, audio in self.validation_batches():
            positions += batch
            answers.append(self.module(audio).float().cpu())
        ccc = float(mean_ccc(torch.cat(answers), self._ratings[positions]))
        return 1 - ccc, ccc
