"""A run: what was asked, under which conditions, and the samples. Verdicts are derived when it is shown."""

import shlex
from abc import abstractmethod
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import AfterValidator, AwareDatetime, Field

from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Conditions, Reading
from gemmscope.core.paths import without_homes

FORMAT = 2


class Spec(Frozen):
    @abstractmethod
    def arguments(self) -> list[str]:
        """What follows the command's name on the command line that asks for this spec."""

    def safe(self) -> Self:
        """Without what may be private, such as a program's arguments."""
        return self


class Failure(Frozen):
    """Something that was asked for and got no number."""

    subject: str
    message: Annotated[str, AfterValidator(without_homes)]
    refused: bool = False
    """The request was at fault, not the measurement."""

    def __str__(self) -> str:
        return f"{self.subject}: {self.message}"


SpecT = TypeVar("SpecT", bound=Spec)
ResultT = TypeVar("ResultT", bound=Frozen)


class Run(Frozen, Generic[SpecT, ResultT]):
    """Each question subclasses this and gives `experiment` its command's name as the default."""

    format: Literal[1, 2] = 2
    """1 is that of 0.1 and 0.2. Format 2 only adds keys, and each has a default."""
    experiment: str
    name: str = Field("", max_length=200)
    created: AwareDatetime = Field(ge=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(2200, 1, 1, tzinfo=UTC))
    spec: SpecT
    conditions: Conditions
    results: tuple[ResultT, ...] = ()
    """A question that labels each result in a chart sets a limit, since Plotly takes quadratic time over labels."""
    failures: tuple[Failure, ...] = ()
    readings: tuple[Reading, ...] = ()
    user_file: str = Field("", max_length=300)
    """The name of the file whose kernels or workloads it measured. Nothing opens it."""
    complete: bool = False
    """False while it is measured, and after Stop."""

    def extended(self, results: tuple[Any, ...]) -> Self:
        """With one more point's results. A question whose points complete earlier results overrides this."""
        return self.model_copy(update={"results": self.results + results})

    @property
    def program_ending(self) -> str:
        """How the program that it recorded ended, if that failed."""
        return ""

    def safe(self) -> Self:
        return self.model_copy(update={"spec": self.spec.safe()})

    @property
    def command(self) -> str:
        load = ["--load", self.user_file] if self.user_file else []
        return shlex.join(["gemmscope", self.experiment, *self.spec.arguments(), *load])
