"""Credit each record to the version that has the formula it used, whatever that version's number is now.

Two branches can give one number to two formulas, and a merge keeps only one of them under it. Records are never
edited, so the other's are pointed at the right version as they are read, or at one that does not exist.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from rewardkg.store.files import Files
from rewardkg.store.identity import VERSIONS, Identity, file_of, identity_of, iri_of

LOST = "lost-"  # starts the label of a formula that the store does not have


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version.partition("-")[0])))


def is_lost(iri: str) -> bool:
    return iri.rpartition(":")[2].startswith(LOST)


class Binding:
    """Credits each record to its formula.

    It is of the store as it is now, so make a new one after a change. `known` spares reading those files.
    """

    def __init__(self, files: Files, known: Mapping[str, Identity] | None = None) -> None:
        self.files = files
        self._identities = dict(known or {})
        self._designs: dict[str, list[str]] = {}

    def identity(self, name: str) -> Identity:
        if name not in self._identities:
            self._identities[name] = identity_of(name, self.files.read(name))
        return self._identities[name]

    def designs(self, reward: str) -> list[str]:
        """The files of a reward's published versions, oldest first, and then of its drafts."""
        if reward not in self._designs:
            names = self.files.names(f"versions/{reward}", f"drafts/{reward}")
            self._designs[reward] = sorted(names, key=lambda name: (name[0] == "d", version_key(name.split("/")[2])))
        return self._designs[reward]

    def moves(self, name: str, identity: Identity) -> dict[str, str]:
        """Give, for each version that the record names wrongly, the right one's IRI."""
        found = {iri: self._holder(name, identity, iri, fingerprint) for iri, fingerprint in identity.uses.items()}
        return {iri: holder for iri, holder in found.items() if holder != iri}

    def formulas_used(self, name: str) -> set[str]:
        """The fingerprints of the versions that a record is credited to."""
        record = self.identity(name)
        moves = self.moves(name, record)
        files = (file_of(moves.get(iri, iri)) for iri in record.uses)
        return {self.identity(file).fingerprint for file in files if file in self.designs(file.split("/")[1])}

    def _holder(self, name: str, record: Identity, iri: str, fingerprint: str) -> str:
        file = file_of(iri)
        reward = file.split("/")[1]
        is_there = file in self.designs(reward)
        if is_there and file.startswith("drafts/"):  # its name is a hash of its content
            return iri
        if not fingerprint:  # an older record can be held only to the names of its terms
            own, terms = set(record.terms), set(self.identity(file).terms) if is_there else None
            fits = terms is None or (own == terms if name.startswith("runs/") else own <= terms)
            return iri if fits else f"{VERSIONS}{reward}:{LOST}{iri.rpartition(':')[2]}"
        takes_a_draft = file.startswith("drafts/") or name.startswith(("runs/", "probes/", "comparisons/"))
        for other in [file] * is_there + self.designs(reward):
            if other.startswith("drafts/") and not takes_a_draft:
                break
            if fingerprint in (self.identity(other).fingerprint, self.identity(other).as_written):
                return iri_of(other)
        return f"{VERSIONS}{reward}:{LOST}{fingerprint.partition(':')[2][:12]}"

    def read(self, name: str) -> bytes:
        return self.bound(name, self.files.read(name), self._identities.get(name))

    def bound(self, name: str, body: bytes, identity: Identity | None = None) -> bytes:
        if not (moves := self.moves(name, identity or identity_of(name, body))):
            return body
        texts: dict[str, str] = {}
        for old, new in moves.items():
            was, now = (iri.removeprefix(VERSIONS).split(":") for iri in (old, new))
            texts |= {f"<{old}>": f"<{new}>", f"<{old}#": f"<{new}#", f'"{file_of(old)}"': f'"{file_of(new)}"'}
            texts[f'rkg:name "{"@".join(was)}"'] = f'rkg:name "{"@".join(now)}"'  # a label in a comparison
            if not is_lost(new):
                texts[f'<{old}> rkg:version "{was[1]}"'] = f'<{new}> rkg:version "{now[1]}"'
        pattern = "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
        return re.sub(pattern, lambda found: texts[found[0]], body.decode()).encode()

    def ancestors(self, reward: str, versions: list[str]) -> set[str]:
        """List these versions, and all that they descend from, as far as the store has them."""
        found: set[str] = set()
        pending = [f"versions/{reward}/{version}.ttl" for version in versions]
        while pending:
            if (file := pending.pop()) not in found and file in self.designs(reward):
                found.add(file)
                identity = self.identity(file)
                moves = self.moves(file, identity)
                pending += [file_of(moves.get(parent, parent)) for parent in identity.parents]
        return {file.split("/")[2].removesuffix(".ttl") for file in found}
