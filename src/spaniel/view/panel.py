"""The words beside the scene, as HTML in which all of a run's text is escaped."""

from collections import Counter
from html import escape

import numpy as np
import viser

from spaniel.formats.messages import Failure
from spaniel.view.moment import Moment, camera_image, stamp

NOTE_COLOURS = {"delivered": "#4cd67a", "setback": "#ffb347", "steered": "#6cc4ff", "resumed": "#6cc4ff"}
_SHOWN_NOTES = 6
_BLOCK = "padding:2px 12px 8px;font-size:13px;line-height:1.5;overflow-wrap:anywhere"
_ROW = "display:flex;padding:0 8px;border-radius:4px"


class Panel:
    """The status line, the camera, the behaviour tree and the latest notes, added where `gui` now adds."""

    def __init__(self, gui: viser.GuiApi) -> None:
        self._status = gui.add_html("")
        self._camera = gui.add_image(
            np.zeros((3, 4, 3), np.uint8), format="jpeg", jpeg_quality=85, visible=False
        )
        self._rest = gui.add_html("")
        self._picture: object = None

    def draw(self, moment: Moment) -> None:
        self._status.content, self._rest.content = status_html(moment), details_html(moment)
        if moment.picture is not self._picture:
            self._picture, self._camera.visible = moment.picture, moment.picture is not None
            if moment.picture is not None:
                self._camera.image = camera_image(
                    moment.picture, 640 if moment.start.kind == "shelf" else 400
                )


def headline(moment: Moment) -> str:
    if moment.end is not None:
        return moment.end.outcome.replace("_", " ")
    return moment.robot.step if moment.robot else ""


def tally(moment: Moment) -> str:
    if moment.start.kind == "shelf":
        shelf = moment.shelf
        return (
            "" if shelf is None else f"{len(shelf.books)} books" + f", next: {shelf.move}" * bool(shelf.move)
        )
    counts = Counter(one.status for one in moment.objects)
    found = f"{len(moment.objects) - counts['doubtful'] - counts['discarded']} found"
    return f"{found}, {counts['delivered']} delivered" if moment.start.kind == "mission" else found


def failure_text(failure: Failure) -> str:
    return f"{stamp(failure.time)} {failure.label}: {failure.cause.replace('_', ' ')}"


def block(content: str) -> str:
    return f'<div style="{_BLOCK}">{content}</div>'


def status_html(moment: Moment) -> str:
    return block(
        '<div style="display:flex;justify-content:space-between;align-items:baseline;gap:1em">'
        f'<b style="font-size:17px">{stamp(moment.t)} <span id="step" style="color:#ffcd1e">'
        f"{escape(headline(moment))}</span></b><span>{escape(tally(moment))}</span></div>"
    )


def details_html(moment: Moment) -> str:
    rows, picture = [], moment.picture
    if picture is not None:
        rows.append(
            f'<div style="opacity:.6;margin:-4px 0 6px">Camera: {escape(picture.frame_id)}, '
            f"at {stamp(picture.t)}</div>"
        )
    for number, (guard, step) in enumerate(moment.start.tree, 1):
        twig = "└" if number == len(moment.start.tree) else "├"
        running = step == headline(moment)
        look = "background:#ffcd1e;color:#111;font-weight:600" if running else "opacity:.7"
        rows.append(
            f'<div {"aria-current=step" * running} style="{_ROW};{look}">'
            f'<span style="width:55%">{twig} {escape(guard)}</span>'
            f"<span>→ {escape(step)}</span></div>"
        )
    rows.append('<div style="height:8px"></div>')
    for note in reversed(moment.notes[-_SHOWN_NOTES:]):
        colour = NOTE_COLOURS.get(note.kind, "inherit")
        rows.append(f'<div style="color:{colour}">{stamp(note.t)} {escape(note.text)}</div>')
    return block("".join(rows))


def failures_html(failures: list[Failure]) -> str:
    rows = (
        f'<div data-t="{one.time}" style="margin-bottom:4px">'
        f'<b style="color:#ff7b72">{escape(failure_text(one))}</b>'
        f"<br>{escape(one.detail)}</div>"
        for one in failures
    )
    return block("".join(rows)) if failures else ""
