"""The command that says what is wrong with the box."""

import typer

from gemmscope.doctor.checks import examine


def doctor() -> None:
    """Check the driver, CuPy, NVRTC, cuBLAS and CUPTI, and say how to fix what is wrong."""
    findings = examine()
    for finding in findings:
        status = "ok" if finding.ok else "FAIL" if finding.essential else "warn"
        print(f"{status:<5}{finding.part:<14}{finding.detail}")
        if finding.remedy:
            print(f"{'':<19}To fix it: {finding.remedy}")
    if any(finding.stops_measuring for finding in findings):
        raise typer.Exit(1)
