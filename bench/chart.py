"""Draws refresh time against change size as SVG, on logarithmic axes."""

import math
from collections.abc import Callable, Iterable

LEFT, RIGHT, TOP, BOTTOM = 80, 560, 45, 345
COLOURS = ["#0072b2", "#009e73", "#e69f00", "#d55e00", "#777777"]


def axis(
    numbers: Iterable[float], start: int, end: int
) -> tuple[list[float], Callable[[float], float]]:
    """The powers of ten that span the numbers, and where a number lies between the ends."""
    exponents = [math.log10(number) for number in numbers]
    low, high = math.floor(min(exponents)), math.floor(max(exponents)) + 1
    return (
        [10**exponent for exponent in range(low, high + 1)],
        lambda number: round(start + (end - start) * (math.log10(number) - low) / (high - low), 1),
    )


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(title: str, curves: dict[str, dict[int, float]]) -> str:
    """Each curve gives milliseconds by rows changed."""
    sizes, x = axis((size for curve in curves.values() for size in curve), LEFT, RIGHT)
    times, y = axis((time for curve in curves.values() for time in curve.values()), BOTTOM, TOP)
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 400"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="780" height="400" fill="white"/>',
        text((LEFT + RIGHT) / 2, 25, title),
        text((LEFT + RIGHT) / 2, BOTTOM + 42, "orders changed"),
    ]
    for size in sizes:
        parts.append(f'<path d="M{x(size)} {TOP}V{BOTTOM}" stroke="#ddd"/>')
        parts.append(text(x(size), BOTTOM + 20, f"{size:,}"))
    for time in times:
        parts.append(f'<path d="M{LEFT} {y(time)}H{RIGHT}" stroke="#ddd"/>')
        label = f"{time:g} ms" if time < 1000 else f"{time / 1000:g} s"
        parts.append(text(LEFT - 8, y(time) + 4, label, "end"))
    for i, (name, curve) in enumerate(curves.items()):
        points = " ".join(f"{x(size)},{y(time)}" for size, time in curve.items())
        style = f'fill="none" stroke="{COLOURS[i]}" stroke-width="{4 if i == 0 else 2}"'
        parts.append(f'<polyline points="{points}" {style}/>')
        parts.append(text(RIGHT + 20, TOP + 15 + 22 * i, name, "start", COLOURS[i]))
    return "\n".join([*parts, "</svg>\n"])
