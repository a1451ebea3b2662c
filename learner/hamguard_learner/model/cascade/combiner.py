"""Learning the weights of the second stage's inputs, one label at a time. A retrain runs this too."""

from collections.abc import Collection

from river import linear_model, optim

from hamguard_learner.model.cascade.inputs import Inputs


class Combiner:
    """Logistic regression on what the given weights leave unexplained.

    It has no intercept and no weight moves by more than `reach`, so one-sided reports cannot drag all mail.
    """

    def __init__(self, weights: Inputs, learnable: Collection[str], reach: float) -> None:
        self.weights = dict(weights)
        self._start, self._learnable, self._reach = weights, learnable, reach
        # With so large an epsilon, a label that was already judged well makes a small step and not a whole.
        self._changes = linear_model.LogisticRegression(optim.AdaGrad(0.2, eps=1), l2=0.002, intercept_lr=0)

    def learn(self, words: float, inputs: Inputs, spam: bool) -> None:
        """`words` is the first stage's score."""
        self._changes.intercept = words + sum(self._start[name] * value for name, value in inputs.items())
        self._changes.learn_one({name: inputs[name] for name in inputs if name in self._learnable}, spam)
        for name, change in self._changes.weights.items():
            self.weights[str(name)] = self._start[str(name)] + max(-self._reach, min(change, self._reach))
