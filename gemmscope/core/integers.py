"""Rounding up in whole numbers, which stays exact where a float would not."""


def ceil_div(value: int, step: int) -> int:
    return -(-value // step)


def rounded_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step
