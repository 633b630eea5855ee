"""Suffix similarity and remaining time MAE with the adversarial phase on and off."""

from foretrace.core.progress import ignore_progress
from foretrace.evaluation.prefix_evaluation import evaluate_prefixes
from foretrace.inference.engine import Engine
from foretrace.runtime.onnx_runtime import RuntimeConfig


def run_benchmark(context):
    for mode in ("off", "on"):
        bundle = context.ensure_model(
            f"adversarial-{mode}", "--only", "predictor", "--all-finished", "--adversarial", mode
        )
        accuracy = evaluate_prefixes(
            Engine.from_bundle(bundle, RuntimeConfig()), bundle.predictor.baseline, context.test_log, ignore_progress
        ).overall
        for name in ("greedy_similarity", "beam_similarity", "similarity"):
            yield f"adversarial {mode}: {name}", getattr(accuracy, name)
        yield f"adversarial {mode}: MAE, days", accuracy.mae_seconds / 86_400
