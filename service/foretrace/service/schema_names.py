"""The public name of each schema in the OpenAPI document. Generated clients use these as class names."""

import json
import re
from typing import Any

from foretrace.bundle import manifest, metrics
from foretrace.conformance import results
from foretrace.eventlog import options
from foretrace.inference import schemas
from foretrace.service.http import error_handlers
from foretrace.service.monitoring import drift
from foretrace.service.routes import audits, models, operations, predictions, worklists
from foretrace.worklist import results as worklist_results

SCHEMA_NAMES: dict[type, str] = {
    audits.AuditListResponse: "AuditPage",
    schemas.ActivityProbability: "Chance",
    schemas.Event: "Event",
    schemas.ExpectedSuffix: "ExpectedSuffix",
    schemas.Prediction: "Prediction",
    schemas.Prefix: "Prefix",
    schemas.Reason: "Reason",
    schemas.RemainingTime: "RemainingTime",
    schemas.Sla: "Sla",
    schemas.PredictedEvent: "Step",
    schemas.Suffix: "Suffix",
    drift.MetricComparison: "Compared",
    drift.LiveMetrics: "Live",
    metrics.AccuracyMetrics: "Accuracy",
    metrics.PredictionExample: "Example",
    metrics.PredictorMetrics: "Figures",
    metrics.BacktestMetrics: "OpenCases",
    metrics.BacktestScores: "OpenScores",
    metrics.SummaryStatistics: "Spread",
    metrics.DurationStratum: "Stratum",
    manifest.LogSummary: "LogSummary",
    manifest.ModelVersion: "ModelVersion",
    models.ModelAttribute: "Attribute",
    models.ModelDetail: "ModelDetail",
    models.ModelListResponse: "ModelList",
    models.ModelSummary: "ModelSummary",
    models.PinRequest: "Pin",
    models.VariantEntry: "Variant",
    models.VariantListResponse: "VariantList",
    operations.HealthResponse: "Health",
    operations.KeyScopesResponse: "Scopes",
    options.DataQualityCheck: "Oddity",
    predictions.BatchResponse: "BatchAnswer",
    predictions.BatchRequest: "BatchRequest",
    predictions.FeedbackResponse: "FeedbackAnswer",
    predictions.FeedbackRequest: "FeedbackRequest",
    predictions.FinishedCase: "FinishedCase",
    predictions.PredictRequest: "PredictRequest",
    error_handlers.FieldError: "FieldError",
    error_handlers.ProblemDetails: "Problem",
    results.ActivityUsage: "ActivityUse",
    results.Audit: "Audit",
    results.AuditSummary: "AuditSummary",
    results.ScoreBounds: "Bounds",
    results.CaseFit: "CaseShare",
    results.LogCompleteness: "Completeness",
    results.Conformance: "Conformance",
    results.DeviatingCase: "DeviatingCase",
    results.Deviation: "Deviation",
    results.DeviationTotal: "DeviationTotal",
    results.ElementFinding: "ElementFinding",
    results.GeneratorSummary: "Generator",
    results.LanguageMetrics: "Language",
    results.ElementAnnotations: "Marks",
    results.NetSummary: "NetReading",
    results.VariantGroupFit: "Part",
    results.ScoreRange: "Range",
    results.RejectedVariant: "RejectedVariant",
    results.UnlikelyTrace: "UnlikelyTrace",
    worklist_results.CountForecast: "Count",
    worklist_results.BacklogForecast: "Outlook",
    worklist_results.WorklistSummary: "Summary",
    worklists.WorklistResponse: "WorklistAnswer",
}


def apply_schema_names(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` with the public schema names in place of the class names, which FastAPI uses."""
    public_names = {model.__name__: name for model, name in SCHEMA_NAMES.items()}
    document["components"]["schemas"] = {
        public_names.get(name, name): schema | {"title": public_names.get(name, name)}
        for name, schema in document["components"]["schemas"].items()
    }
    reference_pattern = r'(?<="#/components/schemas/)\w+'
    text = re.sub(reference_pattern, lambda match: public_names.get(match[0], match[0]), json.dumps(document))
    return dict(json.loads(text))
