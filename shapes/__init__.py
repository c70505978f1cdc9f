"""The SHACL shapes, one Turtle file for each concern."""

from pathlib import Path

from rewardkg import ontology

_HERE = Path(__file__).parent
_STRUCTURE = _HERE / "structure.ttl"


def turtle() -> str:
    """Every shape as one Turtle document."""
    terms = ", ".join(f"rkg:{name}" for name in sorted(ontology.terms()))
    return principles() + "\n" + _STRUCTURE.read_text(encoding="utf-8").replace("DECLARED_TERMS", terms)


def principles() -> str:
    """All but the shapes of structure. The checker needs no more, since its reader refuses the same, and says where."""
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(_HERE.glob("*.ttl")) if path != _STRUCTURE)


def team_rules() -> str:
    """Examples for a team to start from."""
    return (_HERE / "examples" / "team-rules.ttl").read_text(encoding="utf-8")
