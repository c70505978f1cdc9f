"""A run's alarms, checkpoints and steering as RDF, and back."""

from __future__ import annotations

from typing import Any

from rdflib import URIRef

from rewardkg.graph.vocabulary import RKG, part_iri
from rewardkg.store.triples import RecordReader, RecordWriter
from rewardkg.verdicts.records import Run
from rewardkg.verdicts.training_records import Alarm, Checkpoint, Move, Steered


def write_training(out: RecordWriter, root: URIRef, run: Run) -> dict[URIRef, Any]:
    """Gives the facts that link the run to them."""
    alarms = [
        out.describe(
            part_iri(root, "alarms", number),
            [RKG.Alarm],
            {
                RKG.alarmRule: alarm.rule,
                RKG.atStep: alarm.step,
                RKG.termName: alarm.term,
                RKG.finding: alarm.message,
                RKG.advice: alarm.help,
                RKG.environmentNumber: alarm.environment,
                RKG.signalsFile: alarm.log,
            },
        )
        for number, alarm in enumerate(run.alarms)
    ]
    checkpoints = [
        out.describe(
            part_iri(root, "checkpoints", number),
            [RKG.Checkpoint],
            {RKG.name: one.name, RKG.atStep: one.steps, RKG.checkpointVerdict: one.verdict},
        )
        for number, one in enumerate(run.checkpoints)
    ]
    steering = run.steered and _write_steering(out, part_iri(root, "steering"), run.steered)
    return {RKG.alarm: alarms, RKG.checkpoint: checkpoints, RKG.steering: steering, RKG.trainingId: run.training}


def _write_steering(out: RecordWriter, node: URIRef, steered: Steered) -> URIRef:
    moves = []
    for number, move in enumerate(steered.path):
        own = part_iri(node, "moves", number)
        weights = [
            out.describe(part_iri(own, term), [RKG.SteeredWeight], {RKG.termName: term, RKG.steeredTo: weight})
            for term, weight in move.weights.items()
        ]
        moves.append(
            out.describe(
                own,
                [RKG.Move],
                {
                    RKG.atStep: move.step,
                    RKG.finding: move.reason,
                    RKG.isTrade: move.is_trade or None,
                    RKG.sets: weights,
                },
            )
        )
    facts = {
        RKG.move: moves,
        RKG.restarts: steered.restarts,
        RKG.atStep: steered.since,
        RKG.finding: list(steered.notes),
        RKG.advice: list(steered.obstacles),
    }
    return out.describe(node, [RKG.Steering], facts)


def read_training(source: RecordReader, root: str) -> dict[str, Any]:
    """Gives those fields of a Run."""
    alarms = [
        Alarm(
            rule=source.one(node, RKG.alarmRule),
            step=source.one(node, RKG.atStep),
            term=source.one(node, RKG.termName),
            message=source.one(node, RKG.finding),
            help=source.one(node, RKG.advice),
            environment=source.one(node, RKG.environmentNumber),
            log=source.one(node, RKG.signalsFile),
        )
        for node in _in_order(source.all(root, RKG.alarm))
    ]
    checkpoints = [
        Checkpoint(source.one(node, RKG.name), source.one(node, RKG.atStep), source.one(node, RKG.checkpointVerdict))
        for node in _in_order(source.all(root, RKG.checkpoint))
    ]
    steering = source.one(root, RKG.steering)
    return {
        "alarms": tuple(alarms),
        "checkpoints": tuple(checkpoints),
        "steered": steering and _read_steering(source, steering),
        "training": source.one(root, RKG.trainingId),
    }


def _read_steering(source: RecordReader, node: str) -> Steered:
    path = [
        Move(
            source.one(move, RKG.atStep),
            {source.one(one, RKG.termName): source.one(one, RKG.steeredTo) for one in source.all(move, RKG.sets)},
            source.one(move, RKG.finding),
            source.one(move, RKG.isTrade, False),
        )
        for move in _in_order(source.all(node, RKG.move))
    ]
    return Steered(
        weights=path[-1].weights,
        restarts=source.one(node, RKG.restarts),
        path=tuple(path),
        since=source.one(node, RKG.atStep),
        notes=tuple(source.all(node, RKG.finding)),
        obstacles=tuple(source.all(node, RKG.advice)),
    )


def _in_order(nodes: list[str]) -> list[str]:
    """Their names end in their numbers."""
    return sorted(nodes, key=lambda node: (len(node), node))
