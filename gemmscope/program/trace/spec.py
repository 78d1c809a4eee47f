"""Which GEMMs does my own program run, on which cores, and what overlapped?"""

import shlex
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PlainSerializer, model_validator

from gemmscope.core.base import Frozen
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import MOST_RECORDS, CopyKind, TensorUse
from gemmscope.core.paths import without_homes
from gemmscope.core.run import Run, Spec
from gemmscope.program.trace import command_line

# About 100 days, which a float still counts in whole nanoseconds.
_Count = Annotated[int, Field(ge=0, lt=2**53)]
_Column = Annotated[tuple[_Count, ...], Field(min_length=1, max_length=MOST_RECORDS)]
_Note = Annotated[str, Field(max_length=400)]
# The host's calls begin before the first kernel, which is the time axis's zero.
_Moment = Annotated[int, Field(gt=-(2**53), lt=2**53)]
LONGEST_NAME = 200
_Name = Annotated[str, Field(max_length=LONGEST_NAME)]
NO_GEMM = NO_ORIGIN = NO_ROUTINE = -1
MOST_PROGRESS = 1000
_OriginIndex = Annotated[int, Field(ge=NO_ORIGIN)]

StepKind = Literal["steady", "warm_up", "profiled", "disturbed"]
# Two of a TracedGemm's remarks, on which remedies depend. The first is in runs saved before `broadcast` was a key.
SHARED_INPUT = "An input that a batch shares is measured as a copy for each member"
SAME_INPUTS = "A matrix that is both A and B is measured as two"


class TraceSpec(Spec):
    """It only names what ran. Nothing in a run file is ever executed."""

    script: str = ""
    """Empty for a `with gemmscope.trace()` block."""
    script_arguments: tuple[str, ...] = ()
    module: bool = False
    """`script` names a module, as after `python -m`."""
    skip: Annotated[float, Field(ge=0)] = 0
    """The seconds from the program's start that were left out."""
    profile: bool = False
    """`script` names the file of PyTorch's profiler that this was read from."""
    duration: Annotated[float, Field(ge=0)] = 0
    """The seconds of recording after which the program was to be ended."""
    launched: _Name = ""
    """The name of the executable or module that a launcher such as mpirun started."""

    def safe(self) -> Self:
        """Without what may be private. Runs of 0.3.0 and before hold the whole command."""
        arguments = command_line.safe_arguments(self.script, self.script_arguments, self.launched)
        changes = {"script": command_line.file_name(self.script), "script_arguments": arguments}
        return self.model_copy(update={name: new for name, new in changes.items() if new != getattr(self, name)})

    @property
    def name(self) -> str:
        """A launcher goes by what it starts."""
        safe = self.safe()
        words = (safe.script, *safe.script_arguments)
        return self.launched or next((word for word in words if word.endswith(".py")), safe.script)

    def arguments(self) -> list[str]:
        safe, seconds = self.safe(), {"--skip": self.skip, "--duration": self.duration}
        options = [word for flag, value in seconds.items() if value for word in (flag, f"{value:g}")]
        return [*options, *(["-m"] if self.module else []), safe.script, *safe.script_arguments]


class Function(Frozen):
    name: str
    registers: int
    library: str = ""
    """The one that launched it."""
    tensor: TensorUse = TensorUse()
    unread: Annotated[str, AfterValidator(without_homes)] = ""
    """Why its SASS could not be read."""


class LaunchConfig(NamedTuple):
    """One way in which a function was launched."""

    function: NonNegativeInt
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int


class Stream(NamedTuple):
    device: NonNegativeInt
    number: NonNegativeInt
    """CUPTI's."""


class TracedGemm(Frozen):
    """One distinct GEMM of the program. An execution may take several kernels, as with split-K."""

    gemm: Gemm
    executions: Annotated[int, Field(ge=1, le=MOST_RECORDS)]
    remarks: Annotated[tuple[_Note, ...], Field(max_length=12)] = ()
    """What the call had that `gemm` cannot replay."""
    routine: _Name = ""
    """The library routine that it is a part of, such as `cublasDtrsm`. Empty for the program's own GEMMs."""


def shares_an_input(gemm: Gemm, remarks: tuple[str, ...]) -> bool:
    return gemm.broadcast != "none" or (gemm.batch > 1 and SHARED_INPUT in remarks)


class Copy(NamedTuple):
    """A memcpy or a memset, on the launches' time axis."""

    kind: CopyKind
    stream: NonNegativeInt
    """An index into the trace's streams."""
    start_ns: _Count
    duration_ns: _Count
    bytes: _Count
    pageable: bool = False
    queued_ns: _Count = 0
    origin: _OriginIndex = NO_ORIGIN

    def stored(self) -> tuple[object, ...]:
        """Without the last two where they are unknown, so that a run of 0.3.0 keeps its id and its link."""
        return self[:-2] if self[-2:] == (0, NO_ORIGIN) else self[:]


_StoredCopy = Annotated[Copy, PlainSerializer(Copy.stored, when_used="json")]


class Origin(NamedTuple):
    """What in a PyTorch program is behind a launch, a copy or a wait. Any part may be unknown, and is then empty."""

    operator: _Name = ""
    """The one that tells what is computed, such as `aten::mm`."""
    inputs: _Name = ""
    """Such as `bf16 4096×768, bf16 768×3072`."""
    flop: Annotated[float, Field(ge=0, lt=1e24)] = 0
    """Of the operator's call. Only the longest of the call's kernels has it."""
    phase: Literal["", "backward", "optimizer", "data"] = ""
    module: _Name = ""
    line: _Name = ""
    """The user's `file.py:LINE`. In the backward pass, this and the module are those of the forward call."""


class Wait(NamedTuple):
    """A call in which the host waited for the GPU."""

    process: NonNegativeInt
    """An index into the trace's processes, or 0 where it lists none."""
    start_ns: _Moment
    duration_ns: _Count
    call: _Name
    origin: _OriginIndex = NO_ORIGIN


class Range(NamedTuple):
    """An NVTX range or a `record_function`, on the host."""

    process: NonNegativeInt
    start_ns: _Moment
    duration_ns: _Count
    name: _Name


class StepMark(NamedTuple):
    """A step as the host ran it. The GPU may run its kernels later."""

    process: NonNegativeInt
    start_ns: _Moment
    duration_ns: _Count
    kind: StepKind = "steady"


class Pause(NamedTuple):
    """A stretch in which the program ran on and nothing was recorded."""

    process: NonNegativeInt
    start_ns: _Moment
    duration_ns: _Count
    launches: _Count = 0
    """Its launch calls, or 0 where they were not counted."""
    progress: Annotated[tuple[tuple[_Count, _Count], ...], Field(max_length=MOST_PROGRESS)] = ()
    """Times from its start, each with the launch calls until then."""


class Process(Frozen):
    name: Annotated[str, Field(max_length=60)]
    """Such as `rank 1` or `process 4711`."""
    streams: tuple[NonNegativeInt, ...]
    """Indices into the trace's streams."""


class Trace(Frozen):
    functions: tuple[Function, ...]
    shapes: tuple[LaunchConfig, ...]
    streams: tuple[Stream, ...]
    # The launches, a column each, which keeps a long trace small and quick to read.
    shape: _Column
    stream: _Column
    start_ns: _Column
    duration_ns: _Column
    dropped: NonNegativeInt = 0
    taken_over: bool = False
    """Another profiler took CUPTI on the way."""
    faulted: bool = False
    """A CUDA fault may have lost the last records."""
    ending: str = Field("", max_length=200)
    """How the program ended, unless it ended well."""
    gemms: Annotated[tuple[TracedGemm, ...], Field(max_length=MOST_RECORDS)] = ()
    gemm: Annotated[tuple[Annotated[int, Field(ge=NO_GEMM)], ...], Field(max_length=MOST_RECORDS)] = ()
    """A column of indices into `gemms`, or NO_GEMM. Empty where no launch has a known shape."""
    graphed: Annotated[tuple[Literal[0, 1], ...], Field(max_length=MOST_RECORDS)] = ()
    """A column that is 1 for the kernels of CUDA graphs. Empty where there were none."""
    copies: Annotated[tuple[_StoredCopy, ...], Field(max_length=MOST_RECORDS)] = ()
    processes: tuple[Process, ...] = ()
    """Empty for a single process. Otherwise each stream belongs to one of them."""
    notes: Annotated[tuple[_Note, ...], Field(max_length=12)] = ()
    """What else the reader should know of the recording, as sentences without their full stops."""
    queued_ns: Annotated[tuple[_Count, ...], Field(max_length=MOST_RECORDS)] = ()
    """A column: how long before a kernel's start the host launched it, or 0. Empty where none is known."""
    origins: Annotated[tuple[Origin, ...], Field(max_length=MOST_RECORDS)] = ()
    origin: Annotated[tuple[_OriginIndex, ...], Field(max_length=MOST_RECORDS)] = ()
    """A column of indices into `origins`, or NO_ORIGIN. Empty where no launch has one."""
    waits: Annotated[tuple[Wait, ...], Field(max_length=MOST_RECORDS)] = ()
    ranges: Annotated[tuple[Range, ...], Field(max_length=MOST_RECORDS)] = ()
    steps: Annotated[tuple[StepMark, ...], Field(max_length=MOST_RECORDS)] = ()
    step_name: _Name = ""
    """What marks `steps`, such as `AdamW.step() at train.py:47`."""
    routines: Annotated[tuple[_Name, ...], Field(max_length=MOST_RECORDS)] = ()
    """Such as `cusolverDnDpotrf`, or a library where the routine is not known. GEMM routines are not among them."""
    routine: Annotated[tuple[Annotated[int, Field(ge=NO_ROUTINE)], ...], Field(max_length=MOST_RECORDS)] = ()
    """A column of indices into `routines`, or NO_ROUTINE. Empty where no launch was part of one."""
    pauses: Annotated[tuple[Pause, ...], Field(max_length=10_000)] = ()

    @model_validator(mode="after")
    def _check_launches(self) -> Self:
        columns = (self.shape, self.stream, self.start_ns, self.duration_ns, self.gemm, self.graphed)
        if len({len(column) for column in (*columns, self.queued_ns, self.origin, self.routine) if column}) > 1:
            raise ValueError("the columns of launches differ in length")
        if (
            max(self.shape) >= len(self.shapes)
            or max(self.stream) >= len(self.streams)
            or max(shape.function for shape in self.shapes) >= len(self.functions)
        ):
            raise ValueError("a launch names a kernel or stream that the trace does not have")
        if set(self.gemm) - {NO_GEMM} != set(range(len(self.gemms))):
            raise ValueError("the GEMMs of the launches are not those that the trace lists")
        if any(copy.stream >= len(self.streams) for copy in self.copies):
            raise ValueError("a copy names a stream that the trace does not have")
        named = (*self.origin, *(copy.origin for copy in self.copies), *(wait.origin for wait in self.waits))
        if max(named, default=NO_ORIGIN) >= len(self.origins):
            raise ValueError("a launch, copy or wait names an origin that the trace does not have")
        if max(self.routine, default=NO_ROUTINE) >= len(self.routines):
            raise ValueError("a launch names a routine that the trace does not have")
        owned = sorted(stream for process in self.processes for stream in process.streams)
        if self.processes and owned != list(range(len(self.streams))):
            raise ValueError("each stream must belong to one process")
        return self


class TraceRun(Run[TraceSpec, Trace]):
    experiment: Literal["trace"] = "trace"

    @property
    def command(self) -> str:
        if self.spec.profile:
            return shlex.join(["gemmscope", "advise", self.spec.safe().script])
        return super().command if self.spec.script else "with gemmscope.trace() as run: ..."

    @property
    def program_ending(self) -> str:
        return self.results[0].ending if self.results else ""
