"""The manual's links lead somewhere, and it names every key."""

import re

from gramtune.studyfile.schema import Data, StudyFile
from gramtune.variants.registry import BUILT_IN
from tests.support import ROOT


def names_in_first_column(*pages):
    """A name counts only where it heads a row of a table, since the prose also uses most names in passing."""
    names = set()
    for page in pages:
        for cell in re.findall(r"^\| (.*?) \|", (ROOT / "docs" / page).read_text(), re.MULTILINE):
            names.update(re.findall(r"`([^`]+)`", cell))
    return names


def test_every_key_is_described():
    keys = {*StudyFile.model_fields, *Data.model_fields}
    assert keys - names_in_first_column("study-file.md", "files.md") == {"data", "space"}


def test_every_variant_and_parameter_is_described():
    names = set(BUILT_IN)
    for variant in BUILT_IN.values():
        names.update(variant.parameters)
    assert names - names_in_first_column("models.md") == set()


def without_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def local_links(page):
    prose = re.sub(r"`[^`\n]*`", "", without_blocks(page))
    return [link for link in re.findall(r"\]\(([^)]*)\)", prose) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", without_blocks(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere_and_every_page_has_one_that_leads_to_it():
    manual = set(ROOT.glob("docs/*.md"))
    links = [(page, link) for page in (ROOT / "README.md", *manual) for link in local_links(page)]
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []
    assert manual
    assert manual <= {page.parent / link.partition("#")[0] for page, link in links}
