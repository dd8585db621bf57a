"""The real service on an embedded broker, with made-up or replayed scores and a live view."""
