"""Dry runs, summaries of models, and the search for NaNs. Each is an `Interceptor`."""

from gradten._debugging.anomaly import detect_anomaly
from gradten._debugging.dry import dry_run
from gradten._debugging.report import LayerSummary, Summary
from gradten._debugging.summarizing import summary

__all__ = ["LayerSummary", "Summary", "detect_anomaly", "dry_run", "summary"]
