"""Alert rules, dashboards and their provisioning, as text made from the settings."""
