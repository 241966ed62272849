"""A photograph with its detections as a drawing, which is text and can be committed."""

import numpy as np

from support.tools import need_module

COLOURS = "#ffd83d", "#5ce1ff", "#8cf58c", "#ff9de1"


def svg(frame, found, count=40):
    cv2, (height, width) = need_module("cv2"), frame.shape[:2]
    smooth = cv2.bilateralFilter(cv2.medianBlur(frame, 5), 9, 40, 5)
    cv2.setRNGSeed(0)
    _, labels, colours = cv2.kmeans(
        np.float32(smooth.reshape(-1, 3)),
        count,
        None,
        (cv2.TERM_CRITERIA_MAX_ITER, 30, 0),
        1,
        cv2.KMEANS_PP_CENTERS,
    )
    order = np.argsort(colours.sum(1))
    ranks = np.argsort(order)[labels].reshape(height, width)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width - 1} {height - 1}" width="{width}">'
    ]
    for rank, colour in enumerate(colours[order].round().astype(np.uint8)):  # each over all the darker ones
        outlines, _ = cv2.findContours(np.uint8(ranks >= rank), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        corners = (cv2.approxPolyDP(x, 1, True)[:, 0] for x in outlines if cv2.contourArea(x) > 12)
        path = "".join(
            "M{} {}l{}z".format(*x[0], " ".join(map(str, np.diff(x, axis=0).ravel()))) for x in corners
        )
        lines.append(
            f'<path fill="#{colour.tobytes().hex()}" fill-rule="evenodd" d="{path.replace(" -", "-")}"/>'
        )
    lines.append('<g font-family="sans-serif" font-size="16">')
    for at, (box, name, score) in enumerate(zip(found.boxes, found.names, found.scores, strict=True)):
        (left, top, right, bottom), label = box.round().astype(int), f"{name} {score:.2f}"
        colour, size = COLOURS[at % len(COLOURS)], f'width="{right - left}" height="{bottom - top}"'
        lines += [
            f'<rect x="{left}" y="{top}" {size} fill="none" stroke="{colour}" stroke-width="3"/>',
            f'<path d="M{left} {top}h{9 * len(label) + 4}v22H{left}z" fill="{colour}"/>',
            f'<text x="{left + 4}" y="{top + 16}">{label}</text>',
        ]
    return "\n".join([*lines, "</g>", "</svg>\n"])
