"""The page that `serve` opens: its server here, and what the browser runs in static/."""
