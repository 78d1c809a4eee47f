"""Work that a matrix's structure makes needless."""

from collections.abc import Iterator

from gemmscope.core.wording import duration
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import Measured
from gemmscope.program.trace.spec import SAME_INPUTS

_LEAST_SHARE = 0.03
# cuBLAS has syrk for these alone. Under this size, its few tiles on the diagonal leave nothing out.
_SYRK_TYPES, _LEAST_SIDE = ("f32", "f64", "c64", "c128"), 512


class Syrk(Remedy):
    key = "syrk"

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        called = [
            call
            for call in program.called
            if SAME_INPUTS in call.remarks
            and call.gemm.dtype in _SYRK_TYPES
            and call.gemm.m >= _LEAST_SIDE
            and call.gemm.batch == 1
        ]
        if (stake_us := program.at_stake_us(called)) >= _LEAST_SHARE * program.step_us:
            yield Change(
                self.key,
                "compute XᵀX with syrk",
                "A and B are the same matrix, so the result is symmetric. syrk computes one triangle, with half the "
                "arithmetic.",
                "The other triangle is not written: mirror it, or use a routine that reads one triangle.",
                program.advice_for(
                    CuPy='cupy.cublas.syrk("T", x).',
                    PyTorch='PyTorch has no syrk, but CuPy takes its tensors: cupy.cublas.syrk("T", cupy.asarray(x)).',
                    other="cublasDsyrk or cublasSsyrk; for complex matrices, herk.",
                ),
                gemms=tuple(call.gemm for call in called),
                where=places(program.rows_of({call.gemm for call in called})),
                at_stake_us=stake_us,
                cause="XᵀX by GEMM",
                rank_us=0.4 * stake_us,
            )


class TriangularSolve(Remedy):
    """A general solver that is given a Cholesky factor, or a matrix that has one, factorizes it by LU again."""

    key, supersedes, needs_nvidia = "triangular_solve", ("solver",), False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        solver = program.of_kind("solver")
        lu, cholesky = (solver[solver["detail"] == detail] for detail in ("lu", "cholesky"))
        if cholesky.empty or (lu_us := float(lu["us"].sum())) < _LEAST_SHARE * program.step_us:
            return
        yield Change(
            self.key,
            "solve with the Cholesky factor, without LU",
            f"A step has a Cholesky factorization, of {duration(cholesky['us'].sum())}, and also LU factorizations, as "
            "a general solve or inverse does. If those are of the factor, which is triangular, they are needless.",
            how=program.advice_for(
                CuPy="cupyx.scipy.linalg.solve_triangular(L, b, lower=True) in place of cupy.linalg.solve(L, b).",
                PyTorch="torch.linalg.solve_triangular or torch.cholesky_solve in place of torch.linalg.solve.",
                JAX="jax.scipy.linalg.solve_triangular or cho_solve in place of jnp.linalg.solve.",
                other="trsm or potrs in place of getrf and getrs.",
            ),
            where=places(lu),
            at_stake_us=lu_us,
            cause="LU factorization",
            rank_us=lu_us,
        )
