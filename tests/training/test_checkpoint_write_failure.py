import pytest

from foretrace.training.run_context import RunContext
from tests.support.file_size_limit import FILE_TOO_LARGE, limit_file_size, requires_file_size_limit


@requires_file_size_limit
def test_checkpoint_keeps_previous_state(tmp_path):
    training_run = RunContext(checkpoint_directory=tmp_path)
    training_run.save_checkpoint("stage", "previous")
    with limit_file_size(5000), pytest.raises(OSError, match=f"{FILE_TOO_LARGE}.*stage.pt"):
        training_run.save_checkpoint("stage", "x" * 100_000)
    assert training_run.load_checkpoint("stage") == "previous"
    assert [path.name for path in tmp_path.iterdir()] == ["stage.pt"]
