"""A mission's result, in the user's frame."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

if TYPE_CHECKING:
    from spaniel.api.run import Run


def result_of(run: "Run", outcome: str, reason: dict[str, str], times: dict[str, float]) -> dict[str, Any]:
    figures = _figures(run)
    return {
        "outcome": "fell_short" if outcome == "done" and _fell_short(run, figures) else outcome,
        **reason,
        **figures,
        **times,
        "search_ended": run.mission.state.search_ended,
        "objects": _objects(run),
        "failures": _failures(run),
        **({"bookcases": _bookcases(run)} if run.mission.orders.books else {}),
    }


def _figures(run: "Run") -> dict[str, Any]:
    """The referee's, or without one the robot's own counts."""
    entries, state = run.mission.agenda.entries(True), run.mission.state
    if run.referee:
        discarded = [one.entry for one in state.discards if one.entry.confirmed]
        score = run.referee.score(entries)
        return score | {"found": run.referee.score(entries + discarded)["found"]}
    keys = (
        "placed",
        "found",
        "phantoms",
        "delivered",
        "wrong",
        "disturbed",
        "collisions",
        "seen_fraction",
        "search_seconds",
    )
    found = len(entries) + len(state.deliveries) + (state.load is not None)
    return dict.fromkeys(keys) | {"found": found, "delivered": len(state.deliveries)}


def _fell_short(run: "Run", result: dict[str, Any]) -> bool:
    find, done = run.settings.find, result["found" if run.settings.search_only else "delivered"]
    if run.world is None:
        left = not run.settings.search_only and any(one["status"] == "given up" for one in _objects(run))
        return left or any(find[label] for label in run.mission.agenda.still_wanted())
    fence, T_start_scene = run.mission.orders.fence, run.world.T_start_scene()
    things = [
        thing for thing in run.world.layout.things if not fence.forbids(T_start_scene.apply(thing.place))
    ]
    there = Counter(thing.label for thing in things if thing.wanted)
    there -= Counter(one.label for one in run.causes.failures() if one.cause == "discarded")
    due = sum(count or there[label] for label, count in find.items())
    return bool(done < due or result["wrong"] or result["disturbed"] or result["collisions"])


def _objects(run: "Run") -> list[dict[str, Any]]:
    """What the robot believes it found: where, with z from the floor, and what became of it."""
    state = run.mission.state
    rows: list[tuple[Any, dict[str, str]]] = [
        (one.entry, {"status": "delivered"}) for one in state.deliveries
    ]
    if state.load is not None:
        rows.append((state.load.entry, {"status": "carried"}))
    for entry in run.mission.agenda.entries(True):
        trouble = state.trouble_with(entry)
        rows.append(
            (
                entry,
                {"status": "given up", "cause": trouble.cause}
                if trouble and trouble.given_up
                else {"status": "found"},
            )
        )
    rows += [(one.entry, {"status": "discarded"}) for one in state.discards]
    T_map_mission = run.T_map_mission()
    return [
        {"label": entry.label, "position": T_map_mission.apply(entry.position).round(3).tolist(), **fate}
        for entry, fate in rows
    ]


def _bookcases(run: "Run") -> list[dict[str, Any]]:
    """Each one that was read: the middle of its front edge, the heading into it, and its rows from the lowest."""
    return [
        {
            "pose": (run.T_map_start @ case.T_world_case).planar.round(3).tolist(),
            "width": round(case.width, 3),
            "rows": [
                {"height": round(height, 3), "books": len(row)}
                for (height, _), row in zip(case.openings, case.rows, strict=True)
            ],
        }
        for case in run.mission.state.cases
    ]


def _failures(run: "Run") -> list[dict[str, Any]]:
    return [
        asdict(one) | {"position": one.position and run.T_map_start.apply(one.position).round(3).tolist()}
        for one in run.causes.failures()
    ]
