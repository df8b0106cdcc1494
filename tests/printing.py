"""A report as paper and a phone show it."""

A4_TEXT_WIDTH = 680  # 210 mm less two margins of 15 mm, in CSS pixels
PHONE_WIDTH = 390
_CUT_OFF = """width => [...document.querySelectorAll("th, td, td span, img, p, pre, h1, h2, h3")]
  .filter(part => part.getBoundingClientRect().right > width + 1 || part.scrollWidth > part.clientWidth + 1)
  .map(part => part.closest("table")?.dataset.table ?? part.outerHTML.slice(0, 80))"""
# A test's few patients give few intervals, so every score gets the widest that there is.
_WIDEN = """() => document.querySelectorAll(".wide .number:first-child").forEach(value => {
  value.parentNode.querySelector(".interval")?.remove();
  value.insertAdjacentHTML("afterend", ' <span class="number interval">(+0.0002 to +0.123)***</span>');
})"""
_HIDDEN_TABLES = "[...document.querySelectorAll('table')].filter(table => !table.checkVisibility()).length"
_BROKEN_IMAGES = "[...document.images].filter(image => !image.naturalWidth).length"


def assert_fits_paper_and_phone(browser, path):
    with browser.new_page() as page:
        page.goto(path.absolute().as_uri())
        assert page.locator("table").count()
        assert page.evaluate(_BROKEN_IMAGES) == 0
        page.evaluate(_WIDEN)
        for media, width in (("screen", PHONE_WIDTH), ("print", A4_TEXT_WIDTH)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 900})
            assert set(page.evaluate(_CUT_OFF, width)) == set(), media
        assert page.evaluate(_HIDDEN_TABLES) == 0
