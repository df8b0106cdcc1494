import numpy as np
import pytest
from playwright.sync_api import expect

from cbm_components import load_model
from cbm_components.explain.wording import format_signed
from tests.helpers import NODULE


@pytest.fixture(scope="module")
def model(nodule_model):
    return load_model(nodule_model)


def test_the_maps_are_arrays_on_the_crop(model, scan):
    explanation, crop = model.explain(scan, at=NODULE), model.crop(scan, at=NODULE)
    np.testing.assert_array_equal(explanation.crop, crop)
    assert list(explanation.maps) == model.concepts
    assert list(explanation.missing_maps) == model.concepts  # its backbone is small_cnn
    assert explanation.maps["large"].shape == crop.shape[-2:]


def test_two_explanations_share_a_page_and_keep_text_as_text(browser, model, scan):
    name = '</div><img src=x onerror="document.title=1"> {{ 7*7 }}'
    first = model.explain(scan, at=NODULE).correct(large=1)
    second = model.explain(scan, at=(80, 135, -10), case_id=name)
    page = browser.new_page()
    page.set_content(first._repr_html_() + second._repr_html_())
    cards = page.locator("body > *")
    expect(cards).to_have_count(2)
    expect(page.locator("script, style, [id]")).to_have_count(0)
    assert page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)") == [24, 24]
    for card, explanation in zip(cards.all(), (first, second), strict=True):
        expect(card).to_contain_text(f"{explanation.case_id}: malignancy")
        expect(card).to_contain_text("For research use only")
        for concept, share in explanation.contributions.items():
            expect(card.locator("tr", has_text=concept)).to_contain_text(format_signed(share))
    expect(cards.first).to_contain_text(f"corrected from {first.predicted['large']:.2f}")
    expect(cards.last.get_by_role("alert")).to_contain_text("The point is in air")
    assert ("threshold of" in cards.first.inner_text(), "threshold of" in cards.last.inner_text()) == (True, False)
    page.close()


def test_the_numbers_are_shown_though_the_file_has_gone(model, scan):
    explanation = model.explain(scan, at=NODULE)
    for file in scan.iterdir():
        file.unlink()
    shown = explanation._repr_html_()
    assert ("spiculation" in shown, "<img" in shown) == (True, False)
