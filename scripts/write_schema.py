"""Refresh the published JSON Schema. Run it after changing the result types."""

from pathlib import Path

from biaslens.reports.exports import json_schema

if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "audit.schema.json").write_text(json_schema())
