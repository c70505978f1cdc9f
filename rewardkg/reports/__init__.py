"""The report: one HTML file that needs no network. Needs the `report` extra."""

from rewardkg.common.findings import import_extra

import_extra("jinja2", "report")
import_extra("matplotlib", "report")
