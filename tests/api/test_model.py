import pandas as pd
import pytest
from pydantic_core import to_jsonable_python

from foretrace import api
from foretrace.conformance import pm4py_adapter
from foretrace.demo import simulation
from foretrace.petri.reader import read_net
from tests.support.samples import EVENTS, assert_responses_match, upload_net


def test_model_predict_and_audit_match_service(trained_store_directory, client):
    model = api.load("claims", store=trained_store_directory)
    assert_responses_match(
        to_jsonable_python(model.predict(EVENTS)), client.post("/predict", json={"events": EVENTS}).json()
    )
    pm4py_net = pm4py_adapter.to_pm4py(read_net(simulation.build_pnml("bad")))
    assert model.audit(pm4py_net).generalization == upload_net(client, "bad").json()["generalization"]
    with pytest.raises(api.InputError, match="events"):
        model.predict([])


@pytest.mark.slow
def test_train_accepts_pandas_frame_with_pm4py_column_names(tmp_path):
    column_names = {"case_id": "case:concept:name", "activity": "concept:name", "timestamp": "time:timestamp"}
    frame = pd.DataFrame(simulation.simulate_claims(40).rename(column_names).to_dict(as_series=False))
    model = api.train(
        frame, "m", store=tmp_path, attributes=["amount"], options=api.TrainOptions(only="predictor", epochs=1)
    )
    assert model.evaluate(frame).case_count == len(model.predict_log(frame)) == 40
