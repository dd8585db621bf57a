"""The runbook as a dashboard, so that each entry has an address wherever Grafana runs."""

from streamcp.config.settings import Settings
from streamcp.generate import runbook
from streamcp.generate.dashboards.parts import Json, dashboard


def runbook_dashboard(settings: Settings) -> Json:
    """One text panel for each alert."""
    panels = [
        {
            "id": runbook.panel_number(name),
            "type": "text",
            "title": name,
            "options": {"mode": "markdown", "content": entry},
        }
        for name, entry in runbook.entries().items()
    ]
    return dashboard(settings, "runbook", [(9, [panel]) for panel in panels])
