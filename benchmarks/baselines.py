"""Baselines for the speed benchmarks. `python -m benchmarks.baselines PORT [STORE BATCH_SIZE TIMEOUT]` serves one."""

import sys
from dataclasses import replace
from datetime import datetime, timedelta

import litserve
import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from foretrace.bundle.store import ModelStore
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.predictor import Predictor
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.service.routes.predictions import PredictRequest
from foretrace.training.stored_weights import PREDICTOR_WEIGHTS_FILE, load_predictor_weights
from foretrace.training.suffix import onnx_export
from foretrace.training.suffix.network import SuffixGenerator


def build_eager_predictor(bundle, device="cpu"):
    """Return a predictor that runs the bundle's weights in eager PyTorch, with Foretrace's decoding."""
    predictor = Predictor(bundle, RuntimeConfig())
    generator = SuffixGenerator(predictor.schema, bundle.predictor.network)
    load_predictor_weights(generator, bundle.files[PREDICTOR_WEIGHTS_FILE])

    def wrap_as_session(module):
        @torch.inference_mode()
        def run_module(inputs):
            state, *outputs = module(**{name: torch.as_tensor(value, device=device) for name, value in inputs.items()})
            return [state, *(value.cpu().numpy() for value in outputs)]

        return run_module

    generator.to(device).eval()
    module_classes = {
        "encoder": onnx_export.EncoderGraph,
        "decoder": onnx_export.DecoderStepGraph,
        "gap_decoder": onnx_export.GapDecoder,
    }
    sessions = {name: wrap_as_session(module_class(generator)) for name, module_class in module_classes.items()}
    predictor.device_selector.engine = replace(
        predictor.engine, sessions=replace(predictor.engine.sessions, **sessions)
    )
    return predictor


@torch.inference_mode()
def run_paper_beam_search(generator, features, step_count, beam_size=5):
    """Run `step_count` steps of a plain beam search with `generator`, entirely in eager PyTorch."""
    state, logits, _ = generator.encode_prefixes(*map(torch.from_numpy, features))
    scores = torch.zeros(1)
    for _ in range(step_count):
        scores, flat_indices = (scores[:, None] + logits.log_softmax(1)).flatten().topk(min(beam_size, logits.numel()))
        parents, tokens = flat_indices // generator.vocabulary_size, flat_indices % generator.vocabulary_size
        state, (logits,), _ = generator.decode_tokens(
            (state[0][:, parents], state[1][:, parents]), generator.token_embedding(tokens[None])
        )


class EagerLitApi(litserve.LitAPI):
    """LitServe with dynamic batching around the eager PyTorch predictor."""

    def setup(self, device):
        torch.set_num_threads(1)
        self.predictor = build_eager_predictor(ModelStore(self.store_location).load_bundle("model", "1"))
        self.predictor.warm_up()

    def decode_request(self, request):
        body = PredictRequest.model_validate(request)
        return self.predictor.encode_request(body, body)

    def predict(self, batches):
        return self.predictor.predict_batch(PrefixBatch.concatenate_batches(batches))

    def encode_response(self, output):
        return to_jsonable_python(output)


class TimestampedActivity(BaseModel):
    activity: str
    timestamp: datetime


class RequestEvent(TimestampedActivity):
    attributes: dict[str, str | float] = {}


class StubRequest(BaseModel):
    events: list[RequestEvent]


class StubSuffix(BaseModel):
    probability: float
    events: list[TimestampedActivity]


def create_stub_app():
    """Return a FastAPI app with no model, which parses a prefix and returns six suffixes of eight events."""
    app = FastAPI()
    app.get("/health")(lambda: None)

    @app.post("/predict")
    async def predict_suffixes(body: StubRequest) -> list[StubSuffix]:
        activity, last_timestamp = body.events[-1].activity, body.events[-1].timestamp
        return [
            {
                "probability": 1 / rank,
                "events": [{"activity": activity, "timestamp": last_timestamp + timedelta(day)} for day in range(8)],
            }
            for rank in range(1, 7)
        ]

    return app


if __name__ == "__main__":
    port, *litserve_arguments = sys.argv[1:]
    if litserve_arguments:
        api = EagerLitApi(max_batch_size=int(litserve_arguments[1]), batch_timeout=float(litserve_arguments[2]))
        api.store_location = litserve_arguments[0]
        server = litserve.LitServer(api, accelerator="cpu", devices=1)
        server.run("127.0.0.1", int(port), log_level="warning", generate_client_file=False)
    else:
        uvicorn.run(create_stub_app(), port=int(port), access_log=False)
