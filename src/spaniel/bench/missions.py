"""What the suites that run whole missions share."""

from collections.abc import Mapping, Sequence
from typing import Any

from spaniel.api.run import methods_for
from spaniel.api.settings import Settings, read_settings
from spaniel.bench.statistics import rate
from spaniel.bench.suite import Episode, Record, Request
from spaniel.errors import BadFileError, SpanielError

GENERATED = "generated"
MAPS = (
    "aws_house",
    "levine_lobby",
    "depot",
    "fetch_office",
    "home_downstairs",
    "tb3_rooms",
    "stata_basement",
    "willow",
    "isaac_office",
)
_STACKS: dict[str, dict[str, str]] = {
    "spaniel": {},
    "reference": {"strategy": "frontier", "localizer": "raycast", "grasp": "steps"},
}
_PARTS = ("strategy", "localizer", "grasp", "model")


def stack_of(method: str, part: str = "") -> dict[str, str]:
    """The settings of a method: a whole stack's name, choices like "grasp=steps+localizer=rays", or one `part`."""
    if method in _STACKS:
        return _STACKS[method]
    choices = {key: value for key, _, value in (choice.partition("=") for choice in method.split("+"))}
    if part and "=" not in method:
        return {part: method}
    if not set(choices) <= set(_PARTS):
        raise SpanielError(
            f'There is no method "{method}". Give {" or ".join(_STACKS)}, or choices such as '
            f"grasp=module:callable, joined by +, for any of {', '.join(_PARTS)}."
        )
    return choices


def episodes_of(
    request: Request, cases: Sequence[str], stacks: Mapping[str, Mapping[str, Any]], seeds: int
) -> list[Episode]:
    """One for each seed, case and stack. A case that is not a shared map's name runs in generated buildings."""
    places: dict[str, dict[str, str]] = {case: {} for case in cases}
    for case in set(cases) & set(MAPS):
        if not (file := request.data / "maps" / case / "map.yaml").is_file():
            raise BadFileError(file, f"is missing; give --data, or --cases {GENERATED}")
        places[case] = {"map": str(file.resolve())}
    for stack in stacks.values():
        methods_for(read_settings(**stack))
    return [
        Episode(case, method, seed, {**places[case], **stack}, timeout=3600.0)
        for seed in request.seeds(seeds)
        for case in cases
        for method, stack in stacks.items()
    ]


def settings_of(episode: Episode, **more: Any) -> Settings:
    return read_settings(**episode.options, seed=episode.seed, **more)


def figures_of(result: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in result.items() if key not in ("objects", "failures")}
    return kept | {"causes": [failure["cause"] for failure in result["failures"]]}


def total(records: Sequence[Record], key: str, missing: float = 0) -> Any:
    """`missing` is what an episode counts that crashed or hung."""
    return round(sum(outcome.figures.get(key, missing) for _, outcome in records), 1)


def share(records: Sequence[Record], key: str, of: str = "placed") -> dict[str, Any]:
    return rate(total(records, key), total(records, of, Settings().scatter))
