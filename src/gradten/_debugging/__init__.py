"""Dry runs (`dry`), summaries of models (`summarizing`, `report`) and the search for NaNs.

Each is an `Interceptor`. A summary is a dry run that also follows the calls of modules.
"""

from gradten._debugging.anomaly import detect_anomaly
from gradten._debugging.dry import dry_run
from gradten._debugging.report import LayerSummary, Summary
from gradten._debugging.summarizing import summary

__all__ = ["LayerSummary", "Summary", "detect_anomaly", "dry_run", "summary"]
