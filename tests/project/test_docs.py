import re

from foretrace.service.settings import ServiceSettings
from tests.support.samples import REPOSITORY_ROOT

PAGES = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "CHANGELOG.md",
    *sorted((REPOSITORY_ROOT / "docs").glob("*.md")),
]


def test_docs_relative_links_exist():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_configuration_page_lists_every_setting():
    configuration = (REPOSITORY_ROOT / "docs" / "configuration.md").read_text()
    assert [field.alias for field in ServiceSettings.model_fields.values() if field.alias not in configuration] == []


def test_architecture_page_lists_every_package():
    packages = {path.parent.name for path in REPOSITORY_ROOT.glob("*/foretrace/*/__init__.py")}
    page = (REPOSITORY_ROOT / "docs" / "architecture.md").read_text()
    assert set(re.findall(r"^\|[^|]*\| `(\w+)` \|", page, re.M)) == packages
