from typing import Any

# The dimension along which the maximum runs, and whether it runs backwards.
MODES = {"top": (2, True), "bottom": (2, False), "left": (3, True), "right": (3, False)}


def check_mode(mode: Any) -> None:
    if not isinstance(mode, str) or mode not in MODES:
        raise ValueError(f"corner_pool: mode must be 'top', 'bottom', 'left' or 'right', got {mode!r}")
