"""`foretrace serve` and `foretrace compile`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from foretrace.cli import options
from foretrace.core.errors import InputError

if TYPE_CHECKING:
    from foretrace.service.settings import ServiceSettings


def serve_models(
    store: options.Store = options.DEFAULT_STORE,
    database: options.Database = None,
    host: options.Host = "127.0.0.1",
    port: options.Port = 8000,
    worker_count: Annotated[
        int,
        Option(
            "--workers",
            min=1,
            envvar="FORETRACE_WORKERS",
            help="The number of worker processes. They share the CPU cores; one worker can saturate two.",
        ),
    ] = 1,
    device: options.Device = "auto",
    is_open: Annotated[bool, Option("--open", envvar="FORETRACE_OPEN", help="Do not require an API key.")] = False,
) -> None:
    """Serve every model in the store over HTTP."""
    from foretrace.service import server

    server.run_server(
        load_settings(store=store, database=database, device=device, is_open=is_open), host, port, worker_count
    )


def compile_all_kernels() -> None:
    """Compile and cache the Numba kernels to speed up later starts. Run it after installation or in an image build."""
    from foretrace.conformance.jobs import compile_alignment_kernel
    from foretrace.inference.jit_warmup import compile_kernels

    compile_kernels()
    compile_alignment_kernel()


def load_settings(**overrides: Any) -> "ServiceSettings":
    """Read the settings from the environment. `overrides`, from the command line, take precedence."""
    from pydantic import ValidationError

    from foretrace.service.settings import ServiceSettings

    try:
        return ServiceSettings.from_environment(**overrides)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"{first_error['loc'][0]}: {first_error['msg']}.") from None
