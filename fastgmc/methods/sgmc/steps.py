"""How descent moves: the paper's fixed step, or an accelerated step that sizes itself."""

from math import inf, sqrt
from typing import Protocol

from fastgmc.errors import DivergenceError
from fastgmc.methods.sgmc.objective import Evaluation, Objective, Point

TRUST = 0.1  # the most that a gradient step may change the variables, relative to their norm


class StepRule(Protocol):
    step: float
    patience: int
    """Steps over which the validation error may rise and still recover."""

    def propose(self, current: Evaluation) -> Point:
        """The next point to evaluate."""

    def accept(self, current: Evaluation, proposed: Evaluation) -> bool:
        """Whether to move there."""


def first_step(objective: Objective, start: Evaluation) -> float:
    """A step that should lower the objective by a few percent, within the trust region."""
    squared_norm, size = _dots(objective, (start.gradient,) * 2, (start.point,) * 2)
    if not squared_norm:
        return 1.0
    step = min(0.02 * start.value / squared_norm, _trusted_step(size, squared_norm))
    return step or 1.0


def _trusted_step(size: float, squared_norm: float) -> float:
    """The longest step that `TRUST` allows, given the squared norms of point and direction."""
    return TRUST * sqrt(size / squared_norm) if squared_norm else inf


def _dots(objective: Objective, *pairs: tuple[Point, Point]) -> list[float]:
    """Each pair's inner product. A device need only be waited for once."""
    parts = iter(objective.backend.dots([(x[name], y[name]) for x, y in pairs for name in x]))
    return [sum(next(parts) for _ in x) for x, _ in pairs]


def _combine(objective: Objective, a: float, x: Point, b: float, y: Point) -> Point:
    """``a * x + b * y``. Variables that y lacks are not trained, and stay as they are."""
    return x | {name: objective.backend.combine(a, x[name], b, y[name]) for name in y}


class FixedStep:
    """The paper's descent. It fails once the objective passes `ceiling` times its lowest."""

    patience = 500  # its steps are far shorter than accelerated ones

    def __init__(self, objective: Objective, step: float, ceiling: float, floor: float) -> None:
        """Values below `floor` count as `floor`: near 0, rounding is no sign of divergence."""
        self.objective, self.step, self.ceiling, self.floor = objective, step, ceiling, floor
        self.lowest = inf

    def propose(self, current: Evaluation) -> Point:
        return _combine(self.objective, 1, current.point, -self.step, current.gradient)

    def accept(self, current: Evaluation, proposed: Evaluation) -> bool:
        self.lowest = max(self.floor, min(self.lowest, current.value))
        if not proposed.value <= self.ceiling * self.lowest:
            raise DivergenceError(
                f"Descent diverged with learning_rate={self.step:g}. Lower it, leave it unset, "
                'or use optimizer="accelerated", which finds its own step.'
            )
        return True


class Accelerated:
    """Momentum descent that stays close to the path of plain descent, in far fewer steps.

    The path matters, because stopping early on it is what makes the estimate low-rank. Adam
    or a full preconditioner would speed up every direction alike, and overfit. Instead:

    - Only directions too stiff for the current step are slowed, as an implicit Euler step
      would slow them. They have settled already, so the path does not change.
    - The step grows until the change in the gradient shows the edge of stability.
    - Momentum builds up only while the variables change slowly.
    - A step that raises the objective is undone, and the next is half as long.
    """

    patience = 10

    GROWTH = 1.2  # the most per step, as the curvature is seen only after the step is taken
    FRICTION = 6  # momentum is k / (k + FRICTION) after k calm steps
    LOOKAHEAD = 0.5  # 0 is the heavy ball, which allows long steps; 1 is Nesterov, which damps
    IMPLICIT = 3.0  # multiplies the stiffness, which leaves out all but the Hessian's diagonal
    SAFETY = 0.9  # of the longest stable step, which is only estimated
    TOLERATED_RISE = 1.05  # momentum may raise the objective a little on a stable path

    def __init__(self, objective: Objective, step: float) -> None:
        self.objective, self.step = objective, step
        self.calm_steps = 0
        self.velocity: Point = {}
        self.gradient_change: Point = {}  # over the last step, damped

    def propose(self, current: Evaluation) -> Point:
        objective = self.objective
        self.damping = {
            name: (rows, cols * (self.IMPLICIT * self.step))
            for name, (rows, cols) in objective.stiffness(current.point).items()
        }
        direction = self._damped(current.gradient)
        trusted = _trusted_step(*_dots(objective, (current.point,) * 2, (direction,) * 2))
        if trusted < self.step:
            self.step, self.calm_steps = trusted, self.calm_steps // 2
        self.momentum = self.calm_steps / (self.calm_steps + self.FRICTION)
        if self.momentum:
            direction = _combine(
                objective, 1, direction, self.LOOKAHEAD * self.momentum, self.gradient_change
            )
        # Without momentum there may be no velocity yet, or one that overflowed.
        carried = self.velocity if self.momentum else direction
        self.velocity = _combine(objective, -self.step, direction, self.momentum, carried)
        return _combine(objective, 1, current.point, 1, self.velocity)

    def accept(self, current: Evaluation, proposed: Evaluation) -> bool:
        if not proposed.value <= self.TOLERATED_RISE * current.value:
            self.step, self.calm_steps = self.step / 2, 0
            return False
        change = _combine(self.objective, 1, proposed.gradient, -1, current.gradient)
        self.gradient_change = self._damped(change)
        stable = 2 * (1 + self.momentum) / (1 + 2 * self.LOOKAHEAD * self.momentum)
        if curvature := self._curvature(change):
            self.step = min(self.GROWTH * self.step, self.SAFETY * stable / curvature)
        self.calm_steps += 1
        return True

    def _damped(self, gradient: Point) -> Point:
        """Each item of the gradient, divided by 1 plus its stiffness in `damping`."""
        damp = self.objective.backend.damp
        return {name: damp(part, *self.damping[name]) for name, part in gradient.items()}

    def _curvature(self, change: Point) -> float:
        """An estimate weighted towards the stiffest direction that the last step excited."""
        move, damped = self.velocity, self.gradient_change
        pairs = (change, change), (move, move), (change, move), (change, damped)
        change_squared, move_squared, along, damped_squared = _dots(self.objective, *pairs)
        # On a saddle the change can be perpendicular to the move, which says nothing of stability.
        along = max(abs(along), 0.2 * sqrt(change_squared * move_squared))
        return damped_squared / along if along else 0.0
