"""A run as a small SVG: a panel of bars for each of a few workloads."""

from html import escape
from statistics import geometric_mean

from benchmarks.environments import FLOOR, LLMBRIDGE
from benchmarks.results import Cell, Row, format_ratio
from benchmarks.workloads import COLD, COLD_MEMORY

HEADLINES = (COLD, COLD_MEMORY, "small", "agent", "text", "streams-100")
COLUMNS = 3
LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH = 112, 220, 160
CAPTION_HEIGHT, TITLE_HEIGHT, LINE_HEIGHT, BAR_HEIGHT = 24, 36, 19, 12
# Mid tones on no background: an image cannot tell whether the page around it is light or dark.
GREY, BLUE = "#727b86", "#2f7de1"

Bars = dict[str, list[Cell]]  # a label, and the cells that its bar is the mean of


def as_svg(rows: list[Row]) -> str:
    measured = list(dict.fromkeys(row.workload for row in rows))
    names = [name for name in HEADLINES if name in measured] or measured[: len(HEADLINES)]
    rows = [row for row in rows if row.workload in names]
    with_peers = any(row.cells.keys() - {FLOOR, LLMBRIDGE} for row in rows)
    labels = list(bars_of(rows, with_peers))
    panel_height = TITLE_HEIGHT + LINE_HEIGHT * len(labels)
    subject = "geometric mean of the wires" if with_peers else "llmbridge on each wire"
    caption = f"Client CPU time and memory as multiples of bare httpx + json, {subject}. Lower is better."
    shapes = [text(0, 14, caption)]
    for index, name in enumerate(names):
        line, column = divmod(index, COLUMNS)
        own = [row for row in rows if row.workload == name]
        x, y = LABEL_WIDTH + column * PANEL_WIDTH, CAPTION_HEIGHT + line * panel_height
        drawing = panel(own[0].title, labels, bars_of(own, with_peers), with_labels=column == 0)
        shapes += [f'<g transform="translate({x} {y})">', *drawing, "</g>"]
    width, height = LABEL_WIDTH + COLUMNS * PANEL_WIDTH, y + panel_height
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="12" fill="{GREY}">'
    )
    return "\n".join([opening, f"<title>{caption}</title>", *shapes, "</svg>", ""])


def bars_of(rows: list[Row], with_peers: bool) -> Bars:
    bars: Bars = {}
    for row in rows:
        for contender, cell in row.cells.items():
            if contender != FLOOR:
                bars.setdefault(contender if with_peers else row.wire, []).append(cell)
    return bars


def panel(title: str, labels: list[str], bars: Bars, with_labels: bool) -> list[str]:
    means = {
        label: geometric_mean([cell.ratio for cell in cells if cell.ratio])
        for label, cells in bars.items()
        if all(cell.ratio for cell in cells)
    }
    shapes = [text(0, TITLE_HEIGHT - 12, title, 'font-weight="600"')]
    for index, label in enumerate(labels):
        top = TITLE_HEIGHT - 4 + index * LINE_HEIGHT
        baseline = top + BAR_HEIGHT - 2
        colour = f'fill="{BLUE}"' if label == LLMBRIDGE or LLMBRIDGE not in labels else ""
        if with_labels:
            shapes.append(text(-8, baseline, label, f'text-anchor="end" {colour}'))
        if label not in means:
            shapes.append(text(0, baseline, "failed" if label in bars else "n/a"))
            continue
        length = round(BAR_WIDTH * means[label] / max(means.values()))
        figure = format_ratio(means[label], any(cell.at_least for cell in bars[label]))
        shapes.append(f'<rect y="{top}" width="{length}" height="{BAR_HEIGHT}" rx="2" {colour}/>')
        shapes.append(text(length + 5, baseline, figure, colour))
    return shapes


def text(x: int, y: int, content: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(content)}</text>'
