"""The mission's own skills: fetch, deliver, inspect and go home."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from spaniel.geometry import Array
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.grasp import Ending, GraspJob, holds
from spaniel.manipulation.place import ZONE, free_spots, put_down
from spaniel.manipulation.servo import servo
from spaniel.manipulation.shelf import visit
from spaniel.manipulation.shelf.carrying import held_book, lay_on_floor
from spaniel.manipulation.stance import Stances
from spaniel.manipulation.workspace import Workspace
from spaniel.mission.agenda import Agenda, nearest
from spaniel.mission.clearing import NO_WAY, Clearing, spots_aside
from spaniel.mission.events import Delivered, Listener, PickedUp, Setback
from spaniel.mission.orders import Methods, Orders
from spaniel.mission.senses import Senses
from spaniel.mission.state import IN_THE_WAY, Delivery, Load, MissionState, Trouble
from spaniel.mission.tree import SetbackError
from spaniel.mission.ways import Ways, near_start, passable_first
from spaniel.navigation.search import Searcher, Strategy
from spaniel.navigation.survey import Survey
from spaniel.navigation.walker import STEP_OFF
from spaniel.robot.skill import Skill, finish, pause

_SAME_OBJECT = 0.3
_SHIFTED = 0.08
"""An estimate that has moved this far gets a new stance."""
_LOST_RADIUS = 2.0
_RETRY_SECONDS = 20.0
_INSPECT_FROM = (1.1, 2.0)


@dataclass(eq=False)
class Errands:
    searcher: Searcher
    strategy: Strategy
    orders: Orders
    methods: Methods
    state: MissionState
    agenda: Agenda
    senses: Senses
    emit: Listener

    def __post_init__(self) -> None:
        self.robot, self.walker = self.searcher.robot, self.searcher.walker
        self.stances = Stances(self.robot, self.walker.base.footprint, self.state.floor.floor)
        self.ways = Ways(self.walker, self.strategy, self.state)
        allowed = self.orders.clear_way and "hand" in self.robot.depth_cameras
        self.clearing = Clearing(self.walker, self.stances, self.state, self.agenda, self.orders, allowed)

    def search(self) -> Skill[None]:
        yield from self.ready()
        reason = yield from self.ways.search()
        self.state.search_ended, self.state.walls_searched = reason, False

    def fetch(self) -> Skill[None]:
        """Walk to the target and take it."""
        state = self.state
        assert state.target is not None
        yield from self.ready()
        if (yield from self._approach()):
            yield from self.take(state.target)

    def take(self, entry: MapObject) -> Skill[None]:
        """Grasp an object from where the robot stands, and check the hold."""
        state = self.state
        with self.arm_at_work() as workspace:
            yield from workspace.settle(self.robot.arm.state().T_world_hand.position)
            bearing = workspace.bearing(entry.position)
            label, grasp = (None, servo) if entry.label == IN_THE_WAY else (entry.label, self.methods.grasp)
            result = yield from grasp(
                GraspJob(workspace, self.methods.detector, label, entry.position, entry.size)
            )
            height = float(self.robot.arm.state().T_world_hand.position[2] - workspace.floor)
            if result.ending is not Ending.CLOSED:
                self.robot.gripper.move(self.robot.gripper.shape.max_opening, workspace.deadline())
            yield from workspace.tuck()
        state.target = None
        if result.ending is Ending.CLOSED and holds(self.robot) is not False:
            return self.loaded(entry, height, result.position)
        if label is None and result.ending is Ending.ABSENT:
            state.floor.low.forget(entry.position, entry.size / 2)
            state.search_ended = None
        trouble = self.failed_at(
            entry, "it slipped" if result.ending is Ending.CLOSED else result.ending.value
        )
        if result.ending is Ending.ABSENT:
            trouble.false = trouble.bearings != [] and trouble.tries > 1
        trouble.bearings.append(bearing)
        if result.ending is not Ending.OUT_OF_REACH and not trouble.given_up:
            # It may have been knocked away, or moved by someone.
            state.objects.remove(entry.id)
            bare = not (np.linalg.norm(state.floor.low.points() - entry.position[:2], axis=1) < 0.1).any()
            state.search_again(
                entry.position, _LOST_RADIUS if result.ending is Ending.ABSENT and bare else 0.7
            )

    def deliver(self) -> Skill[None]:
        """Carry the load to the drop-off, or out of the way, and put it down."""
        state, load, spot = self.state, self.state.load, self.orders.drop_off
        assert load is not None
        aside = load.entry.label == IN_THE_WAY

        def stances(survey: Survey) -> Array:
            nonlocal spot
            if aside:
                spots = iter(spots_aside(survey, state, self.orders.drop_off))
            else:
                taken = np.vstack([self.agenda.underfoot(), state.floor.low.points()])
                free = free_spots(self.orders.drop_off, taken, state.floor.tall.points())
                spots = passable_first(free, survey, self.walker.base.footprint)
            states = np.empty((0, 3), int)
            for spot in islice(spots, 40):
                if len(states := self.stances.around(survey, spot, spare=0.05)):
                    break
            return states

        yield from self.ready()
        try:
            with closing(self.ways.walk_back(stances, "the drop-off")) as walk:
                for _ in walk:
                    if holds(self.robot) is False:
                        return self._dropped(load)
                    yield
        except SetbackError:
            goals = partial(self.stances.around, point=self.orders.drop_off)
            if (
                aside
                or state.recalled
                or load.entry.label in self.orders.books
                or not self.clearing.take_on(goals)
            ):
                raise
            # The claw is needed to clear the way. The load is found again where it is set aside.
            state.load = replace(load, entry=replace(load.entry, label=IN_THE_WAY))
            return
        with self.arm_at_work() as workspace:
            if load.entry.label in self.orders.books:
                putting = lay_on_floor(workspace, spot, load.dip)
            else:
                putting = put_down(workspace, spot, load.height)
            if not (yield from putting):
                raise SetbackError("the arm cannot reach the drop-off")
            state.load = None
            if aside:
                state.search_again(spot, 0.4)
                state.troubles = [trouble for trouble in state.troubles if trouble.cause != NO_WAY]
                self.emit(Setback(self.robot.clock.now(), "Moved a thing out of the way", spot))
            else:
                state.deliveries.append(Delivery(load.entry, spot, self.robot.clock.now()))
                self.emit(Delivered(self.robot.clock.now(), load.entry, spot))
            yield from workspace.tuck()

    def inspect(self) -> Skill[None]:
        """Settle the target, which was only glimpsed, by a close look."""
        state, entry = self.state, self.state.target
        assert entry is not None
        yield from self.ready()

        def settled() -> bool:
            return nearest(self.agenda.doubts(), entry.position, _SAME_OBJECT) is None

        walk = self.walker.go(
            lambda survey: survey.states_facing(entry.position, *_INSPECT_FROM),
            patience=0.0,
            squeeze=bool(state.search_ended),
        )
        for skill in (walk, pause(self.robot.clock, 1.5)):
            with closing(skill):
                for _ in skill:
                    if settled():
                        state.target = None
                        return
                    self.strategy.glance()
                    yield
        state.target = None
        trouble = state.note_trouble(entry)
        trouble.tries += 1
        if (doubt := nearest(self.agenda.doubts(), entry.position, _SAME_OBJECT)) is not None:
            state.objects.remove(doubt.id)

    def go_home(self) -> Skill[None]:
        yield from self.ready()
        try:
            yield from self.ways.walk_back(near_start, "the start")
        except SetbackError:
            if self.state.recalled or not self.clearing.take_on(near_start):
                raise
            return
        self.state.outcome = self.state.recalled or "done"

    def take_stock(self) -> None:
        """After a pause or a crash at the arm's work, learn from the claw how far that work had come."""
        state, now = self.state, self.robot.clock.now()
        entry, load, hand = state.target, state.load, self.robot.arm.state().T_world_hand.position
        if load is None and entry is not None and holds(self.robot):
            book = state.book(entry)
            if book is None or abs(self.robot.gripper.state().opening - book.spine.thickness) < 0.008:
                self.loaded(entry, float(entry.position[2] - state.floor.floor))
        elif load is None or load.entry.label == IN_THE_WAY:
            return
        elif math.dist(hand[:2], self.orders.drop_off) < ZONE and holds(self.robot) is False:
            state.load = None
            state.deliveries.append(Delivery(load.entry, hand[:2], now))
            self.emit(Delivered(now, load.entry, hand[:2]))

    def loaded(self, entry: MapObject, height: float, position: Array | None = None) -> None:
        """The claw has closed on an object, at this height above the floor and at the best known position."""
        state, dip = self.state, 0.0
        if (book := state.book(entry)) and book.approach:
            _, dip = book.approach
            state.books.remove(book)
            state.books_taken.append(entry.label)
        else:
            self._take_off_the_map(entry, entry.position if position is None else position)
        state.target, state.load = None, Load(entry, height, dip)
        if entry.label != IN_THE_WAY:
            self.emit(PickedUp(self.robot.clock.now(), entry))

    def failed_at(self, entry: MapObject, cause: str, tries: int = 1) -> Trouble:
        trouble = self.state.note_trouble(entry)
        trouble.tries, trouble.cause = trouble.tries + tries, cause
        verdict = "Gave up on" if trouble.given_up else "Failed to take"
        self.emit(Setback(self.robot.clock.now(), f"{verdict} a {entry.label}: {cause}", entry.position))
        return trouble

    def ready(self) -> Skill[None]:
        """Fold an arm that an interrupted step left out, uncover the hand camera, and step off the start."""
        gripper = self.robot.gripper
        if self.senses.arm_busy:
            with self.arm_at_work() as workspace:
                for case in self.state.cases:
                    yield from visit.back_out(workspace, case, keep=self.state.load is not None)
                if self.state.load is None and holds(self.robot):
                    yield from finish(gripper.move(gripper.shape.max_opening, workspace.deadline()))
                yield from workspace.tuck()
        if self.state.load is None:
            gripper.move(gripper.shape.max_opening, self.robot.clock.now() + 2.0)
        if all(max(abs(y), abs(yaw), x - STEP_OFF + 0.2) < 0.05 for _, x, y, yaw in self.state.trail):
            for _ in self.walker.step_off():
                self.strategy.glance()
                yield

    @contextmanager
    def arm_at_work(self) -> Iterator[Workspace]:
        """If the block is cut short, the arm stops where it is and stays marked as busy."""
        self.senses.arm_busy = True
        workspace = Workspace(self.robot, self.searcher.postures, self.walker, self.stances.span)
        if self.state.load is not None and self.state.load.entry.label in self.orders.books:
            workspace.carry(held_book(self.robot, self.state.load.dip))
        try:
            yield workspace
        except BaseException:
            self.robot.arm.stop()
            raise
        self.senses.arm_busy = False

    def _approach(self) -> Skill[bool]:
        """Walk to a stance, following the target's estimate as it improves."""
        state = self.state
        assert state.target is not None
        entry, last_chance = state.target, bool(state.search_ended)
        aimed, tried = entry.position, trouble.bearings if (trouble := state.trouble_with(entry)) else []

        def stances(survey: Survey) -> Array:
            nonlocal aimed
            aimed = entry.position
            return self.stances.around(survey, aimed, tried, stretch=last_chance)

        def outdated() -> bool:
            return math.dist(aimed[:2], entry.position[:2]) > _SHIFTED

        walk = self.walker.go(stances, self.strategy.toll, outdated, 3.0 * last_chance, squeeze=last_chance)
        with closing(walk):
            for _ in walk:
                alike = [one for one in self.agenda.entries(True) if one.label == entry.label]
                later = next((one for one in alike if one.id == entry.id), None)
                later = (
                    entry
                    if entry.label == IN_THE_WAY
                    else later or nearest(alike, entry.position, _SAME_OBJECT)
                )
                if later is None:
                    self.emit(
                        Setback(self.robot.clock.now(), f"A {entry.label} is no longer there", entry.position)
                    )
                    state.note_trouble(entry).tries += 1
                    state.search_again(entry.position, _LOST_RADIUS)
                    state.target = None
                    return False
                entry = state.target = later
                self.strategy.glance()
                yield
        if self.walker.arrived:
            return True
        state.target = None
        if (yield from self.walker.retrace(np.array(state.trail)[:, 1:])):
            return False
        if state.search_ended:
            self.failed_at(entry, NO_WAY, tries=2)
            self.ways.doubt_obstacles()
        else:
            state.note_trouble(entry).wait_until = self.robot.clock.now() + _RETRY_SECONDS
        return False

    def _take_off_the_map(self, entry: MapObject, position: Array) -> None:
        self.state.objects.remove(entry.id)
        # It may have had a second entry, under another label.
        for other in self.state.objects.objects(confirmed_only=False):
            if math.dist(other.position[:2], position[:2]) < 0.05:
                self.state.objects.remove(other.id)
        self.state.floor.low.forget(position, entry.size / 2 + 0.05)
        if (trouble := self.state.trouble_with(entry)) is not None:
            self.state.troubles.remove(trouble)

    def _dropped(self, load: Load) -> None:
        place = self.robot.arm.state().T_world_hand.position
        self.state.load = None
        self.state.search_again(place, 1.5 * _LOST_RADIUS)
        self.emit(Setback(self.robot.clock.now(), f"Dropped a {load.entry.label}", place))
