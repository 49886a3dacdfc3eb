"""The manual's links lead somewhere, and it names every key."""

import re

from gramtune.studyfile.schema import Data, StudyFile
from gramtune.variants.registry import BUILT_IN
from tests.support import ROOT


def test_every_key_and_parameter_is_described():
    keys, files, models = ((ROOT / "docs" / page).read_text() for page in ("study-file.md", "files.md", "models.md"))
    keys += files
    assert [key for key in StudyFile.model_fields | Data.model_fields if f"`{key}`" not in keys] == ["data", "space"]
    names = [name for variant in BUILT_IN.values() for name in (variant.name, *variant.parameters)]
    assert not [name for name in names if f"`{name}`" not in models]


def local_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    return [link for link in re.findall(r"\]\(([^)]*)\)", prose) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere_and_every_page_has_one_that_leads_to_it():
    manual = set(ROOT.glob("docs/*.md"))
    links = [(page, link) for page in (ROOT / "README.md", *manual) for link in local_links(page)]
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []
    assert manual
    assert manual <= {page.parent / link.partition("#")[0] for page, link in links}
