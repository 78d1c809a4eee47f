"""Text from users, files and errors, made fit for a page."""

import re

from pydantic import ValidationError

from gemmscope.core.base import explain
from gemmscope.core.wording import capitalised

_MOST_CAUSES = 3
_CONTROL_NAMES = {
    "m": "M",
    "n": "N",
    "k": "K",
    "sms": "SMs",
    "green": "SM partition",
    "blocks": "Blocks per SM",
    "order": "Launch order",
    "reserve": "Reserved SMs",
    "at": "Arrival",
    "kinds": "Instructions",
    "series": "Kernels",
    "offset": "Offset of A",
    "slim": "Small-footprint variant",
    "host": "Host memory",
    "mode": "Math mode",
    "compute": "Compute type",
    "out": "Output type",
    "fastaccum": "FP8 fast accumulation",
}


def plain(text: str) -> str:
    """Text that Markdown shows as it is: Streamlit reads even a colon or a dollar sign as markup."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def sentence(text: str) -> str:
    """As `plain`, with one full stop at its end."""
    return plain(f"{text.rstrip('.')}.")


def setting_in_words(field: str, value: str) -> str:
    name = _control_name(field)
    return name if value == "true" else f"{name} = {value:.20}"


def _control_name(field: str) -> str:
    return _CONTROL_NAMES.get(field, capitalised(field))


def about_controls(error: Exception) -> str:
    """What is wrong with the settings, by the names that their controls have."""
    if not isinstance(error, ValidationError):
        return explain(error)
    causes = []
    for problem in error.errors(include_url=False):
        field = next((part for part in reversed(problem["loc"]) if isinstance(part, str)), "")
        name, limits = _control_name(field), problem.get("ctx", {})
        given = f"{name} is {str(problem['input']).strip() or 'empty':.40}"
        if problem["type"] == "value_error":
            causes.append(str(limits["error"]))
        elif "ge" in limits:
            causes.append(f"{given}, and must be at least {limits['ge']:,}")
        elif "le" in limits:
            causes.append(f"{given}, and must be at most {limits['le']:,}")
        elif problem["type"].startswith("int_"):
            causes.append(f"{given}, and must be a whole number")
        else:
            causes.append(f"{name}: {problem['msg']}")
    return ". ".join([*dict.fromkeys(causes)][:_MOST_CAUSES])
