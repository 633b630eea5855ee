"""Jobs that run in a `SubprocessWorker`. Heavy imports are local, so that the calling process does not load them."""

from collections.abc import Mapping
from functools import lru_cache

from foretrace.conformance.results import AuditMethod, AuditScores
from foretrace.conformance.variants import SamplerName, VariantModel
from foretrace.core.errors import prefix_error_location
from foretrace.eventlog.options import LogOptions
from foretrace.petri.net import NetBuilder, PetriNet, TransitionSpec
from foretrace.petri.options import NetOptions


@lru_cache(maxsize=2)
def _load_variant_model(variant_files: tuple[tuple[str, bytes], ...]) -> VariantModel:
    return VariantModel.load(dict(variant_files))


def warm_up_worker(variant_files: Mapping[str, bytes]) -> None:
    """Cache the variant model and compile the alignment kernel before the first audit."""
    _load_variant_model(tuple(variant_files.items()))
    compile_alignment_kernel()


def compile_alignment_kernel() -> None:
    """Align one deviating trace, so that Numba compiles the search kernel or loads it from its cache."""
    from foretrace.conformance.alignment import align_variants
    from foretrace.petri.automaton import Automaton
    from foretrace.petri.markings import WorkBudget

    net = NetBuilder([TransitionSpec("step", {"start": 1}, {"end": 1})], {"start": 1}, [{"end": 1}]).build_net()
    align_variants(Automaton(net, WorkBudget(1000)), [["another"]], ["step"])


def as_net(net: PetriNet | bytes, options: NetOptions) -> PetriNet:
    """Parse `net` with `options` if it is the content of a file. Return a `PetriNet` unchanged."""
    from foretrace.petri.reader import read_net

    return net if isinstance(net, PetriNet) else read_net(net, options)


def run_audit(
    net: PetriNet | bytes,
    options: NetOptions,
    variant_files: Mapping[str, bytes],
    method: AuditMethod,
    sampler: SamplerName | None,
) -> AuditScores:
    from foretrace.conformance.audit import audit_net

    return audit_net(as_net(net, options), _load_variant_model(tuple(variant_files.items())), method, sampler)


def run_conformance_check(
    net_data: bytes, net_options: NetOptions, log_files: Mapping[str, bytes], log_options: LogOptions
) -> str:
    """Return a `Conformance` as JSON. Serializing many cases in the server process would block other requests."""
    from foretrace.conformance.log_conformance import check_conformance

    with prefix_error_location("net"):
        net = as_net(net_data, net_options)
    return check_conformance(net, log_files, log_options).model_dump_json()


def run_discovery(variant_files: Mapping[str, bytes]) -> dict[str, PetriNet]:
    """Discover baseline nets from the observed variants, and return them by miner name."""
    from foretrace.conformance.pm4py_adapter import discover_nets

    variant_sets = _load_variant_model(tuple(variant_files.items())).sets
    return discover_nets(variant_sets.activity_traces[: variant_sets.observed_count], variant_sets.case_weights)
