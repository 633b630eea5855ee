"""A loaded predictor: encodes requests, selects the device and builds the predictions."""

from dataclasses import replace
from datetime import UTC, datetime

from foretrace.bundle.manifest import Bundle
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.device_selection import DeviceSelector
from foretrace.inference.encoding import request_encoder
from foretrace.inference.encoding.value_encoder import ValueEncoder
from foretrace.inference.engine import Engine
from foretrace.inference.feature_attribution import compute_reasons
from foretrace.inference.onnx_sessions import OnnxSessions
from foretrace.inference.response_builder import PredictionBuilder
from foretrace.inference.schemas import Prediction, PredictionOptions, Prefix
from foretrace.runtime.onnx_runtime import RuntimeConfig, get_cuda_error_message


class Predictor:
    def __init__(self, bundle: Bundle, runtime: RuntimeConfig) -> None:
        self.version, engine = bundle.model_version, Engine.from_bundle(bundle, runtime)
        self.schema, self.value_encoder = engine.schema, ValueEncoder(engine.schema)

        def load_gpu_engine() -> Engine:
            return replace(engine, sessions=OnnxSessions.from_files(bundle.files, replace(runtime, device="cuda")))

        cuda_error = get_cuda_error_message() if runtime.device == "auto" else None
        self.device_selector = DeviceSelector(
            engine, load_gpu_engine if runtime.device == "auto" and not cuda_error else None, cuda_error
        )

    @property
    def engine(self) -> Engine:
        """The engine that runs single requests."""
        return self.device_selector.engine

    def warm_up(self) -> None:
        """Load the compiled kernels and allocate the ONNX Runtime buffers for a full batch before the first request."""
        activity = self.schema.activities[0]
        prefix = Prefix(events=[{"activity": activity, "timestamp": datetime.now(UTC)}], deadline=datetime.now(UTC))
        default_request, full_request = (
            self.encode_request(prefix, options)
            for options in (PredictionOptions(), PredictionOptions(outcomes=[activity], explain=True))
        )
        self._predict_with_engine(
            self.engine,
            PrefixBatch.concatenate_batches([full_request, *[default_request] * (self.engine.batch_size - 1)]),
        )

    def encode_request(self, prefix: Prefix, options: PredictionOptions) -> PrefixBatch:
        """Return a batch of one prefix. Raises `InputError` if `prefix` or `options` is invalid."""
        return request_encoder.encode_request(prefix, options, self.value_encoder)

    def predict_batch(self, batch: PrefixBatch) -> list[Prediction]:
        return [
            prediction
            for predictions in self.device_selector.run_batch(batch, self._predict_with_engine)
            for prediction in predictions
        ]

    def _predict_with_engine(self, engine: Engine, batch: PrefixBatch) -> list[Prediction]:
        explained_indices = [index for index, options in enumerate(batch.options) if options.explain]
        reasons = (
            dict(zip(explained_indices, compute_reasons(engine, batch.select_prefixes(explained_indices)), strict=True))
            if explained_indices
            else {}
        )
        return PredictionBuilder(
            self.version, self.value_encoder, batch, engine.forecast_batch(batch), reasons
        ).build_predictions()
