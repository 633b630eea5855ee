import pytest
import torch

from foretrace.training import training_loop


def test_optimizer_step_clips_each_lstm_layer_separately():
    model = torch.nn.Sequential(torch.nn.LSTM(3, 4, 2))
    loss = 1000 * model(torch.ones(5, 3))[0].sum()
    training_loop.run_optimizer_step(
        torch.optim.SGD(model.parameters()), loss, training_loop.group_parameters_by_layer(model)
    )
    norms = [float(torch.cat([weight.grad.ravel() for weight in layer]).norm()) for layer in model[0].all_weights]
    assert norms == pytest.approx([1, 1], abs=1e-3)
