import pytest
import torch

from foretrace.training import export


def test_export_module_detects_constant_folded_axis():
    class BatchSizeDependentModule(torch.nn.Module):
        def forward(self, values):
            return (values * len(values),)

    with pytest.raises(export.ExportError):
        export.export_module(
            BatchSizeDependentModule(),
            [{"values": torch.ones(3)}, {"values": torch.ones(5)}],
            {"values": {0: "n"}, "out": {0: "n"}},
        )
