import inspect
from dataclasses import fields
from typing import Literal, get_args, get_origin

from typer.main import get_command

from foretrace import api
from foretrace.cli.main import app
from foretrace.worklist.options import WorklistOptions
from tests.support.snapshots import assert_matches_snapshot


def describe_commands(command, path):
    """Yield each command's path with its parameters."""
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from describe_commands(subcommand, f"{path} {name}")
    yield path, [describe_parameter(parameter) for parameter in command.params]


def describe_parameter(parameter):
    name = "/".join(parameter.opts) if parameter.opts[0].startswith("-") else "ARGUMENT"
    annotation = parameter.type_descriptor.annotation
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    return f"{name} default={parameter.default} multiple={parameter.multiple} env={parameter.envvar} choices={choices}"


def test_command_line_options_match_snapshot():
    assert_matches_snapshot("command_line", dict(describe_commands(get_command(app), "foretrace")))


def test_python_api_matches_snapshot():
    functions = {name: getattr(api, name) for name in ("conform", "load", "train", "train_for_audit")}
    for name in ("audit", "evaluate", "predict", "predict_log", "rank", "report", "worklist"):
        functions[f"Model.{name}"] = getattr(api.Model, name)
    names = {name: list(inspect.signature(function).parameters) for name, function in functions.items()}
    names["TrainOptions"] = [field.name for field in fields(api.TrainOptions)]
    names["worklist options"] = [field.name for field in fields(WorklistOptions)]
    assert_matches_snapshot("python_api", names | {"exports": api.__all__})
