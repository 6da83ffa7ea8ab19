"""What the check of a case has found."""

import dataclasses
import re

from tools.differential.cases import Case
from tools.differential.tensors.cases import TensorCase

AnyCase = Case | TensorCase


@dataclasses.dataclass(frozen=True)
class Verdict:
    case: AnyCase
    """As it ran, without the fields of its schedules that were refused."""
    fault: str = ""
    """The kind of failure, which shrinking keeps. Empty if there is none."""
    detail: str = ""
    is_undefined: bool = False
    elements: int = 0
    sharp_elements: int = 0
    """Those whose bounds are one value, neighbouring values, or within 0.1% of each other."""

    @staticmethod
    def of_error(case: AnyCase, error: Exception) -> "Verdict":
        words = re.sub(r"^\S+:\d+:\d+:|\d+", "", str(error).partition("\n")[0])
        return Verdict(case, f"{type(error).__name__}: {words[:50].strip()}", str(error))
